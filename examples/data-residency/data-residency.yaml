# Without this, what is already on a member stays there when the member's label changes.
evict: true
settings:
  label: example.com/jurisdiction
