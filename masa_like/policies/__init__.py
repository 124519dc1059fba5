"""What acts: every form in which a policy can be given, behind one class."""
