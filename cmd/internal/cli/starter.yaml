# yaml-language-server: $schema=./flows.schema.json
#
# A first flow: files put in ./inbox are delivered to ./delivered.
# After each change, "waybill check" finds what is wrong. Paths are relative to this file.

data: ./data                      # Waybill's own store: every job, and its file

# To be told of failures by mail, fill these in and try them with "waybill alerts test".
# smtp:
#   host: smtp.example.com
#   username: waybill
#   password: ${SMTP_PASSWORD}
#   from: waybill@example.com
# alerts:
#   to: [admin@example.com]

flows:
  starter:
    connectors:
      inbox:
        type: folder.receive
        path: ./inbox
        next: deliver             # the blue path: where a file goes next

      deliver:
        type: folder.send         # or sftp.send, http.send, as2.send, ...
        path: ./delivered
        retry: {interval: 10s, max_attempts: 3}
        on_error: quarantine      # the red path: where it goes once the attempts are used up

      quarantine:
        type: folder.send
        path: ./failed
