package podsecurity

import (
	"fmt"
	"strings"
	"testing"
)

func TestClues(t *testing.T) {
	for line, want := range map[string]string{
		"/bin/sh: 1: cannot create /root/mongo.sh: Permission denied":                                           "[{Permission denied /root/mongo.sh}]",
		"mkdir: cannot create directory ‘/var/lib/juju/tools’: Permission denied":                               "[{Permission denied /var/lib/juju/tools}]",
		`nginx: [emerg] mkdir() "/var/cache/nginx/tmp" failed (13: Permission denied)`:                          "[{Permission denied /var/cache/nginx/tmp}]",
		"PermissionError: [Errno 13] Permission denied: '/data/db'":                                             "[{Permission denied /data/db}]",
		"Error: EACCES: permission denied, mkdir '/home/node/.npm'":                                             "[{Permission denied /home/node/.npm}]",
		"java.io.FileNotFoundException: /opt/app/out.log (Permission denied)":                                   "[{Permission denied /opt/app/out.log}]",
		`{"level":"fatal","error":"open /etc/app/x.db: permission denied","token":"abc"}`:                       "[{Permission denied /etc/app/x.db}]",
		"httpd: bind: Permission denied":                                                                        "[{bind }]",
		"java.net.BindException: Permission denied":                                                             "[{bind }]",
		"    self.socket.bind(self.server_address)\n    ~~~~^^^\nPermissionError: [Errno 13] Permission denied": "[{bind }]",
		"1:M 12:00:01.1 # Warning: Could not create server TCP listening socket *:80: bind: Permission denied":  "[{bind 80}]",
		"listen unix /run/app.sock: bind: permission denied":                                                    "[]",

		`ERROR: permission denied for table orders`:                                    "[]",
		"git@example.com: Permission denied (publickey).":                              "[]",
		"GET /v1/secret/data: permission denied":                                       "[]",
		"URL: https://vault.example.com/v1/secret: permission denied":                  "[]",
		"/app/main.go:40: rpc error: code = PermissionDenied desc = permission denied": "[]",
	} {
		if got := fmt.Sprint(readClues(line)); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}

func FuzzClues(f *testing.F) {
	f.Add("open /a/b: permission denied\nlisten tcp :53: bind: permission denied\nİ /c: Read-only file system")
	f.Fuzz(func(t *testing.T, words string) {
		for _, c := range readClues(words) {
			if len(c.subject) > 210 || strings.ContainsAny(c.subject, "\n'\"$") {
				t.Errorf("kept %q", c.subject)
			}
		}
	})
}
