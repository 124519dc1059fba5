"""The array engine, which steps many copies of a task at once."""
