"""Pictures of the finite environments. Pillow loads with these modules, on the first frame."""
