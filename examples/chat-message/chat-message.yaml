settings:
  # Whoever has the address can post to the channel, so keep it out of this file.
  url: {fromEnv: CHAT_WEBHOOK_URL}
grants:
  http: [hooks.slack.com]
