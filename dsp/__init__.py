"""The maths: arrays in, frozen results out."""
