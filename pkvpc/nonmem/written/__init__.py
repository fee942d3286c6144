"""pkvpc's own results in NONMEM's formats, each file marked as pkvpc's."""
