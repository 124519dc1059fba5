"""The import paths of MASA-Safe-RL's wrapper tutorial. These modules only re-export."""
