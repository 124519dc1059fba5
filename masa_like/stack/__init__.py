"""The five wrappers of a task, and the one scan of a stack that has them."""
