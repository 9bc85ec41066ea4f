"""The training and testing workflows behind `dtd train` and `dtd test`."""
