# The parts of a receiver that use blindspot.tmpl. Keep those that you need, with your own addresses.
slack_configs:
  - api_url: https://slack.example.com/services/YOURS
    send_resolved: true
    link_names: false
    mrkdwn_in: [text]
    title: '{{ template "blindspot.title" . }}'
    fallback: '{{ template "blindspot.title" . }}'
    title_link: '{{ template "blindspot.link" . }}'
    text: '{{ template "blindspot.slack.text" . }}'

pagerduty_configs:
  - routing_key: YOURS
    severity: '{{ template "blindspot.severity" . }}'
    description: '{{ template "blindspot.pagerduty.description" . }}'
    details:
      firing: '{{ template "blindspot.text" . }}'
      resolved: ""
    links: [{href: '{{ template "blindspot.link" . }}', text: The finding}]

email_configs:
  - to: on-call@example.com
    from: alertmanager@example.com
    smarthost: smtp.example.com:587
    send_resolved: true
    headers: {Subject: '{{ template "blindspot.title" . }}'}
    text: '{{ template "blindspot.text" . }}'
    html: '{{ template "blindspot.email.html" . }}'
