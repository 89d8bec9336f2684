"""What tools/check-recipes and the tests ask of the Triton, Gluon and CK recipes."""
