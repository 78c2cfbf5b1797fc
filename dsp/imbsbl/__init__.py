"""ImBSBL's real-time path: the paper's cost, minimised over the active blocks only. See docs/method.md.

From the top down, in plain Python:
- `follower` takes a stream of windows, and `pool` carries the coupling between them as a `belief`.
- `review` searches one window in full, and leaves out faulty `channels`. `report` makes an `Estimate` of it.
- `search` holds the one rule: a rival `hypothesis` wins if its evidence is higher. Rivals come from `source_proposals`,
  `coupling_proposals`, `ranging`, `spread` and `noise`.

Below them, compiled:
- `solve` fits one model by `descent`, on the `likelihood` and its `derivatives`, with the best `powers` for its
  `columns`. It then measures each source's `support`, runs a `scan` of what is left, and gives the `bearings`.

`setup` and `aperture` hold what follows from the array, `records` has what the two halves hand each other, and `tuning`
has every chosen number. Vectors over the elements are stored as rows, so the formulas' H (elements × columns) is an
array of shape (columns, elements). The compiled half has loops where array expressions would be, because those take
several times as long to compile.
"""
