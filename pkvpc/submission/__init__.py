"""The package that goes to an agency with a report: data sets, programs, output and their guides.

`collection` gathers the files, each with its name in the package and its place in a working folder.
`build` writes the package, and `check` unpacks one into such a folder to compute the report again.
"""
