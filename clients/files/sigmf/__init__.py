"""SigMF, read (`reader`) and written (`writer`)."""
