"""Many copies of an environment, behind Gymnasium's `VectorEnv`."""
