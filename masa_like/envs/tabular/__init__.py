"""The benchmark environments that have a finite model."""
