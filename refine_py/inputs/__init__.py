"""From what users pass, in any of its forms, to the arrays that the core takes."""
