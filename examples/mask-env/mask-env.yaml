settings:
  words: [PASSWORD, TOKEN, SECRET]
