"""ImBSBL's real-time path: the paper's cost, minimised over the active blocks only. See docs/method.md.

`update` is the way in. From the bottom up: `responses` models the array, `likelihood` scores a model, `derivatives`
and `descent` improve it, `scan` and `detection` say which sources belong in it, `curvature`, `width`, `channels` and
`colour` adapt it to real signals, `search` puts those together, and `pool` carries the coupling from window to window.

All but `memory` is compiled. Vectors over the elements are stored as rows, so the formulas' H (elements × sources)
is an array of shape (sources, elements). Directions are phase steps, u = 2π spacing sin θ. Loops stand where array
expressions would, because those take several times as long to compile and allocate on every window.
"""
