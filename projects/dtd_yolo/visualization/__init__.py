"""Draw annotations on images, and render plots."""
