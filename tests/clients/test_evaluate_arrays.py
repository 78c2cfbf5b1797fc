"""Studies of arrays other than the line."""

import pytest

from doastream.clients.evaluate.plan import read_plans
from doastream.clients.evaluate.summary import summarise
from doastream.clients.evaluate.trial import run_trial


def case_of(tmp_path, scene, method="music"):
    path = tmp_path / "study.toml"
    path.write_text(f'methods = ["{method}"]\nscene = {{ {scene} }}\n[[panels]]\nsweep.snr_db = [10]\n')
    ((_, (point,)),) = read_plans([str(path)])[0].panels
    return point.case


@pytest.mark.parametrize(
    "scene",
    [
        'array = "panel:3x4x2", spacing = [0.5, 0.6], angles_deg = [25, -20], elevations_deg = [-10, 30]',
        'array = "circle", elements = 7, angles_deg = [-179.99, 40], elevations_deg = [30]',
        "positions_wavelengths = [[0, 0, 0], [0, 0.5, 0], [0, 2, 0], [0, 3, 0]], angles_deg = [20]",
    ],
)
def test_music_is_near_the_bound_on_any_uncoupled_array(tmp_path, scene):
    case = case_of(tmp_path, f"{scene}, coupled = false")
    summary = summarise(case.conditions, [run_trial(case, trial) for trial in range(12)])
    assert (summary.failed_trials, summary.missed_sources) == (0, 0)
    assert 0.6 < summary.rmse_deg / summary.bound_deg < 1.5


def test_a_panel_is_of_coupled_dipoles_unless_the_study_says_not(tmp_path):
    scene = 'array = "panel:4x4", angles_deg = [35], elevations_deg = [10], snapshots = 5000'
    cases = [case_of(tmp_path, scene + more, "beam-scan") for more in ("", ", coupled = false")]
    coupled, plain = (summarise(case.conditions, [run_trial(case, 0)]) for case in cases)
    assert coupled.rmse_deg > 10 * plain.rmse_deg
    assert coupled.bound_deg > plain.bound_deg


@pytest.mark.parametrize(
    ("scene", "method", "cause"),
    [
        ('array = "circle"', "esprit", "esprit needs a uniform line"),
        ("elevations_deg = [5]", "music", "measures no elevation"),
        ('array = "panel:4x4", elevations_deg = [1, 2, 3]', "music", "one for each of the 2 angles"),
        ('array = "panel:4x4", coupling_db = -3', "music", "belongs to the coupling model"),
    ],
)
def test_a_study_that_the_array_cannot_run_is_refused_before_any_trial(tmp_path, scene, method, cause):
    with pytest.raises(ValueError, match=cause):
        case_of(tmp_path, scene, method)
