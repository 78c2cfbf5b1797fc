"""Pattern-coupled sparse Bayesian learning, and its use on a wideband hybrid-MIMO channel."""

from doastream.dsp.pattern_coupled.channel import ChannelEstimate, Training, estimate_channel
from doastream.dsp.pattern_coupled.clustered import ClusteredLink, nmse

__all__ = ["ChannelEstimate", "ClusteredLink", "Training", "estimate_channel", "nmse"]
