package config_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"

	"github.com/waybill-flow/waybill/flow/config"
)

func TestSchemaAgreesWithLoad(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(config.Schema(types)))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", document); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("schema.json")
	validate := func(text string) error {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		return schema.Validate(value)
	}

	t.Setenv("N", "2")
	for text, valid := range map[string]bool{
		around("", ""): true,
		around("retention: 1d12h\nlog: {level: debug}\nconsole:\ntests: [{any: thing}]", "username: 007, password: true"): true,
		around("", `port: "${N}", workers: "2", enabled: no, ordered: "${B:-true}", ack: "${A:-none}"`):                   true,
		around("", `retry: {delays: "${N}s", classes: denied, jitter: 10%, backoff: 1.5}, on_error: [], rate: 1/s`):       true,
		around("defaults: {resend: {interval: '00:05:00'}}", "headers: {A: 1}, deadline: '17:00'"):                        true,
		around("profiles: {a: &a {port: 1}}", "<<: *a"):                                                                   true,
		"profiles: {p: {to: a}}\nflows: {f: {connectors: {n: {type: notify, use: p}}}}":                                   true,
		"profiles: {p: {type: notify}}\nflows: {f: {connectors: {n: {to: a, use: p}}}}":                                   true,
		"flows: {f: {connectors: {n: {type: notify}}}}":                                                                   false,
		"flows: {f: {connectors: {n: {to: a}}}}":                                                                          false,
		"flows: {f: {connectors: {n: {type: notfy, to: a}}}}":                                                             false,
		"flows: {f: {connectors: {n/m: {type: notify, to: a}}}}":                                                          false,
		around("retension: 1d", ""):              false,
		around("smtp: {host: h}", ""):            false,
		around("defaults: {next: out}", ""):      false,
		around("", "path: of-another-type"):      false,
		around("", "port: 70000"):                false,
		around("", "on_error: "):                 false,
		around("tests:", ""):                     true,
		around("", "ack: maybe"):                 false,
		around("", "retry: {interval: 600}"):     false,
		around("", "retry: {max_attempts: 1.9}"): false,
		around("", "retry: {max_tries: 1}"):      false,
	} {
		_, problems := config.Load(write(t, text), types)
		if err := validate(text); (err == nil) != valid || (problems.Err() == nil) != valid {
			t.Errorf("%s\nschema: %v\nLoad: %v\nwant valid = %v", text, err, problems.Err(), valid)
		}
	}
	for _, path := range mustLoad(t, filepath.Join("testdata", "partners", "flows.yaml")).Files {
		text, err := os.ReadFile(path)
		if err == nil {
			err = validate(string(text))
		}
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}
