"""All that is particular to a task. No task names a method, and nothing outside this package names a task."""
