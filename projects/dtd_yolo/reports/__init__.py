"""Text, image and HTML reports of data sets and evaluations."""
