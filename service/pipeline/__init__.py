"""The pipeline, without sockets: a reducer turns blocks into hops, and a follower turns hops into estimates."""
