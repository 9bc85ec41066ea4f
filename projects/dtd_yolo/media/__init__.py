"""Read and write images, video files and live streams."""
