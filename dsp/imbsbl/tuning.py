"""Every number in the estimator that was chosen, not derived, with its reason.

A *price* is the prior odds against a part of a model, and a *support* is -log of the chance that noise or misfit would
look like it. Both are in nats. A *level* is a beam's power over the noise in it.
"""

# Chance
CHANCE_SIGMAS = 3.0  # What lies within this many standard deviations is put down to noise.
FALSE_ALARMS = 1e-5  # For each window: about one in 20 minutes at the default hop.
LOOKS_PER_BEAM = 3.5  # A continuum of directions has about this many independent chances of a false alarm.
LONGEST_COUNT = 5000.0  # No real noise is flat enough for more snapshots to lower the threshold further.
SCAN_LOSS = 1.5  # The uncoupled scan can miss a third of a coupled response's power.

# The descent
MOST_STEPS = 40  # A sound fit takes under ten.
LONGEST_STEP_RAD = 0.9  # RMS across the array. It is half a beam, beyond which a slope says nothing.
SETTLED_SHARE = 0.02  # What stopping early may add to each variance.
WARM_STEP_ERROR = 0.002  # So a warm fit checks its step once a source has moved by about three error bars.
LEAST_POWER = 0.01  # Of the noise in a source's beam, so that even a source that is not there has a direction.

# The search
MOST_CHANGES = 100  # Three for each of the most sources. The evidence rises with each, so this only bounds the time.
LEAST_GAIN_NATS = 0.5  # Two descents to one minimum differ by less.
TAIL_NATS = 2.0  # At the threshold, a source's support exceeds its gain in evidence by this much.
DOUBT_NATS = 3.0  # A support is measured before the refit, so one this far either side of the threshold is tried.
HYSTERESIS = 6.0  # An established source needs this much less to stay, or one at the threshold would flicker.
PART_PRICE = 9.0  # Of a range, an elevation near the horizon, or an order of spread. Chance pays it once in 40,000.
WORTH_A_LOOK_SIGMAS = 2.5  # With less misfit than this, no richer response could pay its price.
ASTRAY_INFLATION = 3.0  # A fit that leaves this much may be in a local minimum.
STRONG_SHARE = 0.1  # Of the strongest source. A weaker peak waits for the coupling, which may explain it.
GROSS_MISFIT = 0.25  # Coupling seldom leaves this share of a far source unexplained, so its cause is sought first.

# Multipath
WEAKEST_ECHO = 10**-2.3  # Of the total power. Waves that run along a real array look like echoes 30 dB down.
WEAKEST_ECHO_APART = 10**-3.3  # The same for the part of an echo that no other source could stand for.
ECHOES_TOGETHER = 4  # Rays mask each other, so this many are tried at once...
ECHO_DOUBT_NATS = 10.0  # ...and each may be this short of the threshold until the others are in.
CORRELATION_NATS = 16.0  # One pair of independent sources in ten million seems this surely correlated.

# The coupling's priors
FIRST_TAP_STD = 0.5  # The paper's first tap is 0.42.
TAP_DECAY = 0.75  # Each further tap of the paper's is 2.5 dB weaker.
USUAL_TAPS = 5  # The paper's count, c[0] included.
MISSING_TAP_PRICE = 1.0  # The usual taps go only when the data show them to be empty...
EXTRA_TAP_PRICE = 4.0  # ...and more must earn their place.
IMPEDANCE_STD = 0.3  # Matched half-wave dipoles have 0.26...
IMPEDANCE_AT_WAVELENGTHS = 0.5  # ...at this distance.
EXPLAINED_FACTOR = 4.0  # By how much impedances must cut an uncoupled fit's misfit, which may be all gain error.

# The coupling's filter
MEMORY_WINDOWS = 256  # Of samples that hold a source. Silence forgets nothing.
DRIFTING_MEMORY_WINDOWS = 24  # While it drifts: a tenth of the lag, for three times the noise.
FADED_WEIGHTS = (0.1, 0.01)  # What the history may be cut to, if the coupling has drifted.
DRIFT_PRICE = 6.0  # Odds of 400 to 1 that the coupling is as it was.
JUMP_PRICE = 10.0  # More, because a jump throws all of the history away.
CHANGED_WINDOWS = 24  # How long a jump is reported: a quarter of a second at the default hop.
SETTLED_STD = 0.02  # Of the least certain tap: 5% of the first.

# Reviews
REVIEW_WINDOWS = 64  # A review costs about ten warm windows, and what it looks at changes slowly.
DOUBTFUL_REVIEW_WINDOWS = 4  # So that a flag that only a review can clear does not outlast its cause.
SURPRISE_FACTOR = 2.5  # A misfit that grows by this much calls for a review.
AMPLE_SUPPORT = 100.0  # A warm window does not test a source with this much again...
STEADY_FACTOR = 1.4  # ...until its power has changed by this much.
DISMISSED_MARGIN = 1.5  # So does a peak that has grown by this much since a review turned it down.
STILL_SIGMAS = 6.0  # A source that stays within this many error bars is smeared less than noise by a sum of windows.

# Range
NEAREST_WAVELENGTHS = 15.0  # Nearer, the elements' own patterns matter.
NEAREST_APERTURES = 0.55  # Keeps a source clear of the array's ends.
LEAST_ELEMENTS_FOR_RANGE = 8  # On fewer, a curvature would soak up the channels' errors.
LEAST_SAG_RAD = 0.03  # Real arrays bend a plane wave by about this much at their ends.
FOCUSED_TOGETHER = 3  # The newest few sources are scanned for range. On an uncalibrated array, all would ask for it.

# Spread
MOST_ORDERS = 12  # Each beam of width takes about two, and a source over four beams wide is flagged anyway.
BAND_ORDER_PRICE = 2.0  # With a stated bandwidth, a spread is expected.
BESIDE_BEAMS = 2.5  # How far from a source its spread can put a peak.
SPREAD_ALLOWANCE = 2.0  # Power at a band's two edges alone is 1.7 times as wide as an even fill.
UNSEEN_MOTION_BEAMS = 0.075  # Granted where a window's halves cannot be compared.
LEAST_COUNT_FOR_MOTION = 32  # With fewer snapshots, a close pair's centre wanders as a moving source does.
MOVED_SHARE = 0.15  # Of a source's power, from one half to the other. A sweep of one beam moves this much.
WIDEST_BEAMS = 0.5  # RMS. A wider source often breaks into pieces.

# Noise
UNEVEN_SIGMAS = 6.0  # The test's tail is long, and equal weights cost little where they are nearly right.
UNEVEN_LEVEL = 1.6  # The highest peak that noise unequal by ±2 dB can make.
GREATEST_WEIGHT = 4.0  # A channel that a poor model happens to fit would otherwise take over.
HIGHEST_COLOUR = 9.0  # The highest level that the paper's coupling can give noise.
FAINT_CROWD = 3  # This many faint sources on a short array are as smooth as coloured noise...
FADING_STEP = 2.0  # ...unless the faintest is this many times the next peak.
COLOUR_REACH = 8  # In neighbours: C Cᴴ of five taps has this many lags.
GREATEST_COLOUR_VARIANCE = 2.5  # Over the mean squared. No coupling gives more, but a cluster of sources does.
COLOUR_SHARE = 0.55  # Of the residual's structure. Scattered sources put under a third of theirs on near pairs.
COLOUR_MARGIN = 0.05  # How wrong a fitted colour may be...
COLOUR_MARGIN_SLOPE = 0.35  # ...and how much more for each unit of its own RMS, mostly at the array's ends.

# Faulty channels
SILENT_CHANNEL = 1e-6  # Of the mean power: single precision holds nothing of it.
FAULT_SIGN = 0.02  # The misfit, in channels' worth, that sets off a look. The coupling hides most of a dead end.
FAULTY_ERROR = 0.5  # Of a channel's expected power: 40° of phase. A calibration is the cure for less.
FAULTY_CONTRAST = 10.0  # Over the other channels' error.
DEAD_SHARE = 0.15  # Of a channel's expected power: 8 dB down.
SOUND_MISFIT = 0.02  # What the other channels may still leave: 8° of phase error on each.
FAULT_ROUNDS = 3  # Each is a whole search.

# Error bars and flags
MISFIT_IN_PHASE = 2.0  # Errors of phase move a bearing and errors of gain do not, so all misfit is taken to be phase.
POOR_FIT_SHARE = 0.1  # The error bar covers less misfit than this. It is 18° of phase error on every channel.
MOST_CLAIMED_POWER = 10.0  # Of that received. Beyond it, the sources mostly cancel each other.
COHERENT_SQUARE = 0.5  # The squared correlation from which two sources are more one signal than two.
LEAST_LOBE_GAIN = 1 / 3  # A panel's gain falls as cos², so a lobe with less is 10 dB weaker than the one reported.
BLIND_GAIN = 0.1  # In power: 10 dB down.
FEW_SNAPSHOTS = 16  # With no more, a weak source cannot show a waveform of its own.
SIDELOBE_SHARE = 0.05  # Of the strongest source: the height of a uniform array's first sidelobe.
RIVAL_SHARE = 0.5  # Of a source. A signal this strong that is left out may pull it, or be the one that is meant.
ASKED_FOR_NATS = 3.0  # A source that the caller counted is doubted if noise matches it in one window in twenty.
LEAST_ELEMENTS_TO_VOUCH = 4  # On fewer, random phases often fit a plane wave to within the noise.
VOUCHING_NATS = 4.0  # A fit vouches for the phases if random ones would match it in under 2% of cases.
