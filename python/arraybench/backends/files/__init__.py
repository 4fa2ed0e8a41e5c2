"""One file for each row and field, through Python's own `open` and NumPy: `FIELD/0000/000000123.jpg`.

As the present layout, it also reads anyone's files from the list that `advise` made of them.
"""
