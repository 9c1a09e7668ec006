"""This package holds the infrastructure that two or more services share."""
