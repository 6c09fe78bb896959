"""From clips to augmented log-mels. None of this needs torch."""
