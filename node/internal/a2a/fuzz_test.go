package a2a

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"testing"
	"unicode/utf8"
)

func mend(t *testing.T, x *Exchange, answer []byte, base string) []byte {
	res := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(answer))}
	err := x.Mend(res, portAt(base))
	got, _ := io.ReadAll(res.Body)
	if length := res.Header.Get("Content-Length"); err != nil || length != "" && length != strconv.Itoa(len(got)) {
		t.Fatalf("%q became %q, of length %s: %v", answer, got, length, err)
	}
	return got
}

func FuzzCard(f *testing.F) {
	f.Add([]byte(`{"name":"a","signatures":[],"supportedInterfaces":[null,{"url":"http://h/a/b?c"},{"url":"/a@h"},{"url":"/a","transport":"GRPC"}]}`))
	f.Add([]byte(`{"name":"a","skills":[],"url":"h:2","additionalInterfaces":[{"url":"https://h/a//b","transport":"JSONRPC"}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		x := &Exchange{card: true}
		got := mend(t, x, text, "/a")
		if json.Valid(got) != json.Valid(text) {
			t.Fatalf("%q became %q", text, got)
		}
		card := objectOf(got)
		if card["name"] == nil {
			return
		}
		var interfaces []object
		if card.text("url") != "" && card["skills"] != nil {
			interfaces = append(interfaces, card)
		}
		for _, list := range []string{"supportedInterfaces", "supported_interfaces", "additionalInterfaces"} {
			var listed []object
			if json.Unmarshal(card[list], &listed) == nil {
				interfaces = append(interfaces, listed...)
			}
		}
		for _, i := range interfaces {
			if u, err := url.Parse(i.text("url")); err != nil || u.Host != "port" || card["signatures"] != nil {
				t.Errorf("%q became %q", text, got)
			}
		}
	})
}

func FuzzOnlyAMessagesIDChanges(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id" : -1e3 ,"method":"SendMessage","params":{"id":1,"message":{"messageId":"m"}}}`))
	f.Add([]byte(`{"id":1,"i\u0064":"a","jsonrpc":"2.0","method":"message/send","params":{"message":{"message_id":"m"}}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		x := recognize("POST", "/", string(body))
		if x == nil || x.standIn == nil || bytes.Contains(body, x.standIn) {
			return
		}
		if again := recognize("POST", "/", string(x.Body)); !json.Valid(x.Body) || again != nil && (again.Key != x.Key || !bytes.Equal(again.Body, x.Body)) {
			t.Errorf("%q became %q, and then %+v", body, x.Body, again)
		}
		if echoed := mend(t, x, x.Body, ""); !bytes.Equal(echoed, canonical(body)) {
			t.Errorf("%q came back as %q", body, echoed)
		}
	})
}

func FuzzCanonicalJSONMeansTheSame(f *testing.F) {
	for _, text := range []string{`{"b":[1,{"z":"\\","a":{}},[]],"a\"":null,"a":-1e3,"a":true}`, `"}"`, "7", `{"a":`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got := canonical(text)
		var before, after any
		// Two spellings of one name may change places, and with them which of the two counts.
		if json.Unmarshal(text, &before) != nil || bytes.Contains(text, []byte(`\u`)) || bytes.Contains(text, []byte(`\/`)) || !utf8.Valid(text) {
			return
		}
		if err := json.Unmarshal(got, &after); err != nil || !reflect.DeepEqual(before, after) || !bytes.Equal(canonical(got), got) {
			t.Errorf("%q became %q, %v", text, got, err)
		}
	})
}

func FuzzOnlyAnAnswerThatNamesTheVersionErrorIsOne(f *testing.F) {
	f.Add([]byte("data: {\"error\":{\"code\":-32009}}\n\n"), true)
	f.Add([]byte(`{"error":{"details":[7,{"reason":1}]},"type":[]}`), false)
	f.Fuzz(func(t *testing.T, body []byte, events bool) {
		named := bytes.Contains(body, []byte("32009")) || bytes.Contains(bytes.ToLower(body), []byte("supported")) || bytes.Contains(body, []byte(`\u`))
		if RefusesVersion(bufio.NewReader(bytes.NewReader(body)), events) && !named {
			t.Errorf("%q is taken for one", body)
		}
	})
}
