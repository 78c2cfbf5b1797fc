"""All that follows from an array and the caller's options, worked out once."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Real
from doastream.dsp.coupling import Banded, Impedance
from doastream.dsp.geometry import Geometry, Shape
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.aperture import aperture_of, cell_angles
from doastream.dsp.imbsbl.belief import Belief
from doastream.dsp.imbsbl.records import Aperture, Weighting
from doastream.dsp.options import Options, most_sources, most_taps
from doastream.dsp.results import CouplingKind


class Setup:
    def __init__(self, geometry: Geometry, options: Options) -> None:
        self.geometry, self.options = geometry, options
        self.most_sources = most_sources(geometry.elements, geometry.polarisation_count)
        self.plain_angles = 1 if geometry.shape == Shape.LINE or geometry.is_level else 2  # Of a source with no parts.
        self.equal_weighting = Weighting(np.ones(geometry.elements), np.ones(geometry.elements))
        self.aperture = aperture_of(geometry, options)
        constants = self.aperture.constants[0]
        self.greatest_curvature = float(constants["greatest_curvature"])
        # The odds against a source are those against a false alarm in any of the directions that a scan tries.
        self.needed_support = float(constants["log_looks"]) - math.log(tuning.FALSE_ALARMS)

        self.models = {CouplingKind.BANDED: Banded(geometry), CouplingKind.IMPEDANCE: Impedance(geometry)}
        if geometry.spacing is None:
            del self.models[CouplingKind.BANDED]
            self.first_belief = Belief.fresh(self.models[CouplingKind.IMPEDANCE], 0)
        else:
            taps = options.taps or min(tuning.USUAL_TAPS, most_taps(geometry.elements))
            self.first_belief = Belief.fresh(self.models[CouplingKind.BANDED], taps - 1)

    @functools.cached_property
    def impedance_belief(self) -> Belief:
        model = self.models[CouplingKind.IMPEDANCE]
        return Belief.fresh(model, len(model.prior_std))

    @functools.cached_property
    def near_pairs(self) -> NDArray[np.bool_]:
        """The pairs of elements whose noise the coupling can correlate."""
        geometry = self.geometry
        distances, same = geometry.distances, geometry.polarisations[:, None] == geometry.polarisations
        return np.asarray(same & (distances > 0) & (distances < (tuning.COLOUR_REACH + 0.5) * geometry.least_distance))

    @functools.cached_property
    def is_long(self) -> bool:
        """Whether near pairs are so few that no cluster of sources is as smooth in angle as coupled noise."""
        return bool(self.near_pairs.mean() < 1 / 3)

    @functools.cached_property
    def cell_angles(self) -> Real:
        return cell_angles(self.aperture)

    @functools.cached_property
    def sector_aperture(self) -> Aperture:
        """The aperture whose scan looks only within the sector, or at its nearest cell if it is narrower than that."""
        cells, constants = self.aperture.cells, self.aperture.constants[0]
        inside = self.cell_angles[2] > 0
        if not inside.any():
            inside[np.hypot(cells[0] - constants["centre_u"], cells[1] - constants["centre_v"]).argmin()] = True
        return self.aperture._replace(cells=np.ascontiguousarray(cells[:, inside]))


@functools.lru_cache(maxsize=16)  # A search on a small array takes less time than its setup.
def setup_for(elements: int, options: Options) -> Setup:
    return Setup(options.check_against(elements), options)
