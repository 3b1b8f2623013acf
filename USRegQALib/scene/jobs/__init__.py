"""One module a task: fetch the inputs from nodes, have the worker run the workflow, and store what it returns."""
