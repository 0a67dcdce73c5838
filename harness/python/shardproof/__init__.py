"""The Python code of shardproof. Importing this package imports nothing else.

`shardproof.testing` runs scenarios and resume checks from Python, and `shardproof.pytest_plugin`
collects scenario files as tests.
`shardproof.rank` turns a Python subject into a rank program, and needs only PyTorch and NumPy.
`shardproof.pytorch` is the built-in subject that tests PyTorch's own functions.
`shardproof.repro` writes the script and the report of the command `repro`.
`shardproof.reports` implements the commands `report` and `compare`. In a checkout it is a link to
reports/src.
"""
