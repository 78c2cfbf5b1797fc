"""The simulated rows of docs/accuracy.md, on fewer trials. On so few, chance moves an RMS by a tenth."""

import functools

import numpy as np
import pytest

from scripts.accuracy import BAD, MODELLED, REAL, simulated_score
from tests.dsp.scenes import rms

ROWS = {name: (scene, count) for name, scene, count in (*MODELLED, *REAL, *BAD)}
BOUNDED = [name for name, _, _ in MODELLED]
TRIALS = 24
ONE_SNAPSHOT, IN_A_NULL = "20 dB, one snapshot", "Coupling with its nulls, -10 dB"


@functools.cache
def score_of(name):
    scene, count = ROWS[name]
    slow = count > 1000 or scene.elements > 64 or "OFDM" in name
    seeds = range(first := 1000 * list(ROWS).index(name), first + (TRIALS // 2 if slow else TRIALS))
    return simulated_score(scene, count, seeds, name in BOUNDED)


def chance(score):
    """Return three and a half deviations of an RMS of this many errors, as a share of it."""
    return 3.5 / np.sqrt(2 * len(score.errors_deg))


@pytest.mark.parametrize("name", BOUNDED)
def test_a_modelled_scene_is_at_the_bound_and_says_so(name):
    score = score_of(name)

    # A source that fades in its only snapshot is far from the bound for its mean power, and one in a null is not seen.
    assert score.over_bound < (1 + chance(score)) * (2.3 if name == ONE_SNAPSHOT else 1)
    assert score.over_stated == pytest.approx(1, abs=chance(score))
    assert score.miscounted <= (5 if name == IN_A_NULL else 0)
    assert score.wrong_and_unflagged <= score.miscounted


def test_all_modelled_scenes_together_are_within_a_tenth_of_the_bound_and_of_their_error_bars():
    scores = [score_of(name) for name in BOUNDED if name != ONE_SNAPSHOT]

    assert rms([score.over_bound for score in scores]) == pytest.approx(1, abs=0.1)
    assert rms([score.over_stated for score in scores]) == pytest.approx(1, abs=0.1)


# The RMSE in degrees, and the actual over the stated error. A spread source's error bars are cautious.
REAL_FIGURES = {
    "Range 1000 wavelengths, 20 dB": (0.0012, 1),
    "Range 100 wavelengths, 20 dB": (0.0026, 1),
    "Range 40 wavelengths, 20 dB": (0.004, 1),
    "Range 20 wavelengths, 20 dB": (0.006, 1),
    "OFDM 0.5% wide, 20 dB": (0.0006, 0.3),
    "OFDM 2.9% wide, 20 dB": (0.0043, 0.35),
    "OFDM 6% wide, 20 dB": (0.014, 0.35),
    "Moving 0.2° in the window, 30 dB": (0.004, 0.7),
    "Moving 1° in the window, 30 dB": (0.017, 0.55),
    "Noise unequal by ±2 dB, 10 dB": (0.00035, 1),
    "Oversampled four times, 10 dB": (0.0037, 1),
    "Noise coupled too, 10 dB": (0.0013, 0.9),
    "No noise": (1e-7, 0),
    "Channel errors of ±5° and ±0.5 dB, 30 dB": (0.0088, 0.9),
    "Channel 0 dead, 10 dB": (0.0037, 1),
}


@pytest.mark.parametrize("name", REAL_FIGURES)
def test_a_real_signal_keeps_its_accuracy_and_its_error_bars(name):
    score, (rmse_deg, least_over_stated) = score_of(name), REAL_FIGURES[name]

    assert score.rmse_deg < rmse_deg * (1 + 1.5 * chance(score))  # Each trial's coupling also changes its errors.
    assert least_over_stated * (1 - chance(score)) <= score.over_stated < 1 + chance(score)
    assert score.wrong_and_unflagged == 0


@pytest.mark.parametrize("name", REAL_FIGURES)
def test_a_real_signal_is_counted(name):
    assert score_of(name).miscounted <= 1


@pytest.mark.parametrize(
    "name",
    [
        "16 elements, coupled noise and no source",
        "16 elements, coupled noise and no source, short window",
        "Moving 4° in the window, 30 dB",
        "Channel errors as above, 40 and 0 dB",
        "8 elements under five taps, 20 dB",
    ],
)
def test_a_scene_beyond_the_model_is_seldom_wrong_without_a_flag(name):
    assert score_of(name).wrong_and_unflagged <= TRIALS / 8
