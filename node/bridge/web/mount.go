package web

import (
	"cmp"
	"strings"
)

const (
	// alias is a second name for the port's root, by which it reaches the paths
	// that have no plain spelling. Alone, it is the root's twin: the service's URL
	// with its last slash if it has none, and without it otherwise. It is one
	// segment, so that relative links resolve from it as they do from the root.
	alias = "/.wilco"
	// wholeHost, after a well-known path, names the document of the whole server.
	wholeHost = "/.wilco-host"
)

// oauthMetadata are the well-known paths that go in front of the path that they
// describe (RFC 9728 and RFC 8414, 3.1), and so lie outside any mount.
var oauthMetadata = []string{"/.well-known/oauth-protected-resource", "/.well-known/oauth-authorization-server"}

// mount maps a port's paths to a service's, and back. Paths stay as they were
// written, with their escapes. With no prefix, each path is itself.
type mount struct {
	// root is the service's path for the port's /, and prefix is root with no slash at the end.
	root, prefix string
}

func mountAt(root string) mount { return mount{root, strings.TrimRight(root, "/")} }

func (m mount) twin() string {
	if m.root == m.prefix {
		return m.prefix + "/"
	}
	return m.prefix
}

// covers reports whether path is the mount's own, or a directory above it.
func (m mount) covers(path string) bool {
	_, below := cutDir(m.prefix, strings.TrimRight(path, "/"))
	return below
}

func (m mount) toService(method, path string) string {
	if m.prefix == "" {
		return path
	}
	switch document, rest := cutOAuthMetadata(path); {
	case document == "" || !reads(method):
		return m.descend(path)
	case rest == wholeHost:
		return document
	default:
		return document + m.descend(cmp.Or(rest, "/"))
	}
}

func (m mount) descend(path string) string {
	switch rest, aliased := cutDir(path, alias); {
	case path == "/":
		return m.root
	case path == alias:
		return m.twin()
	case aliased:
		return m.prefix + rest
	}
	return m.prefix + path
}

// toPort is the inverse of toService for a GET. It reports whether the port leads to path.
func (m mount) toPort(path string) (string, bool) {
	if m.prefix == "" {
		return cmp.Or(path, "/"), true
	}
	if target, ok := m.ascend(path); ok {
		return target, true
	}
	document, rest := cutOAuthMetadata(path)
	switch target, ok := m.ascend(rest); {
	case document == "":
		return "", false
	case rest == "":
		return document + wholeHost, true
	case target == "/":
		return document, true
	default:
		return document + target, ok
	}
}

func (m mount) ascend(path string) (string, bool) {
	rest, below := cutDir(path, m.prefix)
	_, aliased := cutDir(rest, alias)
	document, _ := cutOAuthMetadata(rest)
	switch {
	case !below:
		return "", false
	case path == m.root:
		return "/", true
	case path == m.twin():
		return alias, true
	case aliased, document != "", rest == "/", rest == wholeHost, namesHost(rest):
		return alias + rest, true
	}
	return rest, true
}

// urlOf is toPort as an absolute URL. A path that has no last slash gains none,
// because clients append to such URLs.
func (m mount) urlOf(origin, path string) (string, bool) {
	target, ok := m.toPort(path)
	if target == "/" && !strings.HasSuffix(path, "/") {
		target = ""
	}
	return origin + target, ok
}

// namesHost reports whether a client would take the start of path for a host's name.
func namesHost(path string) bool {
	return strings.HasPrefix(path, "//") || strings.HasPrefix(path, `/\`)
}

// cutDir is strings.CutPrefix for whole segments.
func cutDir(path, dir string) (rest string, found bool) {
	rest, found = strings.CutPrefix(path, dir)
	return rest, found && (rest == "" || rest[0] == '/')
}

// cutOAuthMetadata returns nothing for a path that is under none of oauthMetadata.
func cutOAuthMetadata(path string) (document, rest string) {
	for _, document := range oauthMetadata {
		if rest, found := cutDir(path, document); found {
			return document, rest
		}
	}
	return "", ""
}
