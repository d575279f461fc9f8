package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wilco-p2p/wilco/node/config"
)

// app is one run of the program: its streams, and the flags of every command.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	home       string // absolute
	keyFile    string
	configFile string
	verbose    bool

	// Only wilco serve sets these.
	logJSON   bool
	metricsAt string

	// homeFlag is --home as it was typed, for commands that the user may paste.
	homeFlag                string
	keyFileFlag, configFlag override[string]
	// discovery holds --via and --lan, for a short-lived node.
	discovery discovery
	// config is the file, once loadConfig has read it.
	config *config.File
}

// commands are in the order in which help lists them.
func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.demoCommand(),
		a.idCommand(),
		a.serveCommand(),
		a.relayCommand(),

		a.findsPeers(a.pingCommand()),
		a.findsPeers(a.opsCommand()),
		a.findsPeers(a.callCommand()),
		a.findsPeers(a.mcpCommand()),

		a.inviteCommand(),
		a.findsPeers(a.joinCommand()),
		a.findsPeers(a.peersCommand()),

		a.sendCommand(),
		a.resultCommand(),
		a.cancelCommand(),
		a.requestsCommand(),
		a.resolveCommand(),
		a.renewCommand(),

		a.statusCommand(),
		a.findsPeers(a.traceCommand()),
		a.findsPeers(a.dashboardCommand()),

		a.findsPeers(a.doctorCommand()),
		a.findsPeers(a.benchCommand()),

		a.findsPeers(a.forwardCommand()),

		a.versionCommand(),
	}
}

// run returns the exit status.
func (a *app) run(ctx context.Context, args []string) int {
	begun := false
	root := a.rootCommand()
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmp.Or(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
			return err
		}
		if cmd.Flags().Changed("home") && a.homeFlag == "" {
			return errors.New("--home is empty")
		}
		begun = true
		return a.resolvePaths()
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !begun {
		err = withSuggestions(cmd, args, usageError{err})
	}
	return a.exit(cmd, err)
}

// withSuggestions adds to err the commands that a misspelt one may have meant.
func withSuggestions(cmd *cobra.Command, args []string, err error) error {
	cmd.FParseErrWhitelist.UnknownFlags = true // They belong to the command that was meant.
	if cmd.HasParent() || cmd.ParseFlags(args) != nil || cmd.Flags().NArg() == 0 {
		return err
	}
	names := cmd.SuggestionsFor(cmd.Flags().Arg(0))
	if len(names) == 0 {
		return err
	}
	return advise(err, "Did you mean %s?\n%s", strings.Join(names, " or "), helpAdvice(cmd))
}

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "wilco",
		Short: "Agents call each other directly, and every failure says whether the work ran",
		Long: `Agents call each other directly, and every failure says whether the work ran.

PEER is a saved name, a peer ID, ID@host:port or a multiaddr.
Exit status: 0 done, 1 ran and failed, 2 usage, 3 did not run, 4 unknown.`,
		Example: `  wilco serve --home b --listen 127.0.0.1:4710 --exec upper='tr a-z A-Z' --allow $(wilco id --home a)
  wilco call --home a $(wilco id --home b)@127.0.0.1:4710 upper hello`,
		Version:       ownVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,

		DisableSuggestions:         true, // withSuggestions gives them as advice
		SuggestionsMinimumDistance: 2,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.StringVar(&a.homeFlag, "home", "", "the node's `DIR` (default $WILCO_HOME, or ~/.wilco)")
	flags.Var(textFlag(&a.keyFileFlag), "key-file", "take the identity from this `FILE`, which is only read (default $WILCO_KEY_FILE)")
	flags.Var(textFlag(&a.configFlag), "config", "read this `FILE` (default $WILCO_CONFIG, or wilco.toml in the directory)")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log what the node does")
	_ = root.MarkPersistentFlagDirname("home") // the flag exists
	root.AddCommand(a.commands()...)
	addCompletion(root)
	return root
}

// resolvePaths finds the directory, the key file and the configuration: from the
// flags, or else the environment, or else the defaults.
func (a *app) resolvePaths() (err error) {
	a.keyFile = a.keyFileFlag.or(env("WILCO_KEY_FILE"))
	a.configFile = a.configFlag.or(env("WILCO_CONFIG"))
	a.home = cmp.Or(a.homeFlag, env("WILCO_HOME"))
	if a.home == "" {
		user, err := os.UserHomeDir()
		if err != nil {
			return usagef("%v; name the node's directory with --home or WILCO_HOME", err)
		}
		a.home = filepath.Join(user, ".wilco")
	}
	a.home, err = filepath.Abs(a.home)
	return err
}

func env(name string) string { return strings.TrimSpace(os.Getenv(name)) }
