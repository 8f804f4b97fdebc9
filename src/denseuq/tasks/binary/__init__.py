"""Binary masks, for salient and for camouflaged objects."""
