"""How an agent is given the operator's standing instructions and skills."""
