"""A simulated radio: describe a `Scene`, then read snapshots and the truth from its `Simulator`."""

from doastream.dsp.simulation.scene import Channels, Coupling, Echo, Noise, Scene, Source
from doastream.dsp.simulation.simulator import Simulator, Truth
from doastream.dsp.simulation.true_coupling import paper_coupling

__all__ = ["Channels", "Coupling", "Echo", "Noise", "Scene", "Simulator", "Source", "Truth", "paper_coupling"]
