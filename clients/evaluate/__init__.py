"""Monte-Carlo studies: a TOML file in, figures and CSV files out, with the trials spread over Dask."""
