"""The multivariate random forest, tree for tree equal to randomForestSRC 3.6."""
