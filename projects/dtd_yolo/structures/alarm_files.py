"""Name the files of an alarm, which `monitoring` writes and `data` reads as background images."""

# Only the clean frame has no annotations drawn on it.
ALARM_FILE_SUFFIXES = {
    "snapshot": ".snapshot.jpg",
    "clean_frame": ".frame.jpg",
    "clip": ".clip.mp4",
}
