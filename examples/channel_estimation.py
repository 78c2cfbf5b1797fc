"""Estimate clustered millimetre-wave channels from a few pilots, by pattern-coupled SBL and by its rivals.

    python examples/channel_estimation.py --frames 20 40 --snr-db 0 --trials 3

It prints a Markdown table. Each cell is the mean NMSE, then the median CPU time of one estimate.
"""

import argparse
import time
from functools import partial

import numpy as np

from doastream.dsp.methods.sparse import simultaneous_omp
from doastream.dsp.pattern_coupled import ClusteredLink, estimate_channel, nmse

ESTIMATORS = {
    "β = 1": partial(estimate_channel, beta=1),
    "β = 0.01 (default)": estimate_channel,
    "β = 0": partial(estimate_channel, beta=0),
    "Simultaneous OMP": partial(estimate_channel, solver=simultaneous_omp),
}


def compare(link, frames, snr_db, trials):
    errors, times_s = np.zeros((2, trials, len(ESTIMATORS)))
    for trial in range(trials):
        rng = np.random.default_rng(trial)
        channel = link.draw_channel(rng)
        received, training = link.sound(rng, channel, frames, snr_db)
        for column, estimator in enumerate(ESTIMATORS.values()):
            started_s = time.process_time()
            result = estimator(received, training)
            times_s[trial, column] = time.process_time() - started_s
            errors[trial, column] = nmse(result.frequency_response, channel)
    return 10 * np.log10(errors.mean(axis=0)), np.median(times_s, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, nargs="+", default=[20], help="pilot frames, of 4 measurements each")
    parser.add_argument("--snr-db", type=float, nargs="+", default=[0.0])
    parser.add_argument("--trials", type=int, default=1)
    parser.add_argument("--spread-deg", type=float, default=ClusteredLink.spread_deg, help="of each cluster, RMS")
    arguments = parser.parse_args()

    link = ClusteredLink(spread_deg=arguments.spread_deg)
    print("| Pilot frames | SNR |", " | ".join(ESTIMATORS), "|")
    print("|---" * (2 + len(ESTIMATORS)) + "|")
    for frames in arguments.frames:
        for snr_db in arguments.snr_db:
            errors_db, times_s = compare(link, frames, snr_db, arguments.trials)
            cells = [f"{error_db:.1f} dB, {time_s:.2f} s" for error_db, time_s in zip(errors_db, times_s, strict=True)]
            print(f"| {frames} | {snr_db:g} dB |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
