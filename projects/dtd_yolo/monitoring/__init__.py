"""Track objects in cameras and video files, and raise, record and deliver alarms."""
