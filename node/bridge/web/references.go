package web

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxMetadata is the longest OAuth metadata that is rewritten.
const maxMetadata = 256 << 10

// references makes what a service says of itself in one response lead through a
// forwarded port. Each format only finds its references; locate and the mount
// decide what they become. A reference to anything else stays as it is.
type references struct {
	base
	// from is the path that the service was asked for.
	from string
	// port is the port's origin, or empty if the caller gave none.
	port string
}

// Each pattern's first group is a reference.
var (
	linkTarget       = regexp.MustCompile(`(?:^|,)\s*<([^>]*)>`)
	refreshURL       = regexp.MustCompile(`(?i)[;,]\s*url\s*=\s*['"]?([^'"]*)`)
	resourceMetadata = regexp.MustCompile(`(?i)\bresource_metadata\s*=\s*"([^"\\]*)"`)
	// jsonString's second group is a string, and its first says that this is the resource.
	jsonString = regexp.MustCompile(`("resource"\s*:\s*)?("(?:[^"\\]|\\.)*")`)
)

func (r references) rewrite(method string, res *http.Response) {
	for name, values := range res.Header {
		for i, value := range values {
			values[i] = r.inHeader(name, value)
		}
	}
	switch {
	case method != http.MethodGet || res.StatusCode != http.StatusOK || res.Header.Get("Content-Encoding") != "":
	case streamsEvents(res):
		res.Header.Del("Content-Length")
		res.Body = io.NopCloser(newEndpointReader(res.Body, r.relative))
	case isOAuthMetadata(method, r.from):
		r.inMetadata(res)
	}
}

func (r references) inHeader(name, value string) string {
	switch name {
	case "Location", "Content-Location":
		return r.relative(value)
	case "Link":
		return replaceGroup(value, linkTarget, r.alike)
	case "Refresh":
		return replaceGroup(value, refreshURL, r.relative)
	case "Www-Authenticate":
		return replaceGroup(value, resourceMetadata, r.alike)
	case "Set-Cookie":
		return r.inCookie(value)
	}
	return value
}

func replaceGroup(text string, pattern *regexp.Regexp, replace func(string) string) string {
	var out strings.Builder
	done := 0
	for _, at := range pattern.FindAllStringSubmatchIndex(text, -1) {
		out.WriteString(text[done:at[2]] + replace(text[at[2]:at[3]]))
		done = at[3]
	}
	return out.String() + text[done:]
}

// place is somewhere on the service's server.
type place struct {
	// path is as it was written, and tail is the query and fragment.
	path, tail string
	// hosted means that the reference named the server.
	hosted bool
}

// locate is false of a reference to another server, and of one that needs no change.
func (r references) locate(reference string) (to place, ok bool) {
	u, err := url.Parse(reference)
	if err != nil || u.Opaque != "" {
		return place{}, false
	}
	to = place{path: rawPath(u), hosted: u.Scheme != "" || u.Host != ""}
	u.Scheme = cmp.Or(u.Scheme, r.url.Scheme)
	if to.hosted && !r.serves(u) || !to.hosted && (r.prefix == "" || to.path == "") {
		return place{}, false
	}
	if i := strings.IndexAny(reference, "?#"); i >= 0 {
		to.tail = reference[i:]
	}
	if to.path != "" {
		// Taking both paths for unescaped ones keeps their escapes as they are.
		to.path = (&url.URL{Path: r.from}).ResolveReference(&url.URL{Path: to.path}).Path
	}
	return to, true
}

// rawPath is the path as it was written. EscapedPath respells all of a path that
// has any character that it would have escaped, and so turns %2F into a slash.
func rawPath(u *url.URL) string { return cmp.Or(u.RawPath, u.EscapedPath()) }

// relative leaves the port's origin out, so that a replay suits any port.
func (r references) relative(reference string) string {
	to, found := r.locate(reference)
	switch target, ok := r.toPort(to.path); {
	case !found || !ok:
		return reference
	case namesHost(target):
		return r.absolute(reference)
	default:
		return target + to.tail
	}
}

// absolute leaves alone a reference that names no server.
func (r references) absolute(reference string) string {
	to, found := r.locate(reference)
	if at, ok := r.urlOf(r.port, to.path); found && ok && to.hosted && r.port != "" {
		return at + to.tail
	}
	return reference
}

// alike keeps an absolute reference so, for clients that resolve no other.
func (r references) alike(reference string) string {
	if to, _ := r.locate(reference); to.hosted {
		return r.absolute(reference)
	}
	return r.relative(reference)
}

// inCookie moves a cookie's Path, and drops a Domain that is the service's.
func (r references) inCookie(cookie string) string {
	pair, attributes, _ := strings.Cut(cookie, ";")
	if attributes == "" {
		return cookie
	}
	kept := []string{pair}
	for attribute := range strings.SplitSeq(attributes, ";") {
		name, value, _ := strings.Cut(attribute, "=")
		switch kind, value := strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value); {
		case kind == "domain" && r.inDomain(value):
			continue
		case kind != "path" || r.prefix == "" || !strings.HasPrefix(value, "/"):
		case r.covers(value):
			attribute = name + "=/"
		default:
			if target, ok := r.toPort(value); ok {
				attribute = name + "=" + target
			}
		}
		kept = append(kept, attribute)
	}
	return strings.Join(kept, ";")
}

func (r references) inDomain(domain string) bool {
	host, domain := strings.ToLower(r.url.Hostname()), strings.ToLower(strings.TrimPrefix(domain, "."))
	return strings.HasSuffix("."+host, "."+domain) || local(host) && local(domain)
}

func isOAuthMetadata(method, path string) bool {
	return method == http.MethodGet && slices.ContainsFunc(oauthMetadata, func(document string) bool { return strings.Contains(path, document) })
}

// inMetadata rewrites every URL in a JSON document, and no other byte.
func (r references) inMetadata(res *http.Response) {
	text, rest, complete := readAhead(res.Body, maxMetadata)
	if complete && json.Valid(text) {
		text = jsonString.ReplaceAllFunc(text, r.inJSONString)
		res.ContentLength = int64(len(text))
		res.Header.Set("Content-Length", strconv.Itoa(len(text)))
	}
	unread(res, text, rest)
}

func (r references) inJSONString(match []byte) []byte {
	groups := jsonString.FindSubmatch(match)
	var reference string
	_ = json.Unmarshal(groups[2], &reference) // the document is valid
	through := r.absolute(reference)
	// A client checks that the resource contains the URL that it was given.
	if to, ok := r.locate(reference); ok && groups[1] != nil && to.hosted && r.port != "" && r.prefix != "" && r.covers(to.path) {
		through = r.port + "/" + to.tail
	}
	if through == reference {
		return match
	}
	quoted, _ := json.Marshal(through) // it is text
	return slices.Concat(groups[1], quoted)
}
