# awk -v program=PATH -v form=man|bash|zsh|fish -f manual.awk
# Writes the man page or a shell's completions from the program's help, which it prints from its tables of
# commands and settings.

function fail(message) {
    print "manual.awk: " message >"/dev/stderr"
    exit 1
}

function read_commands(    source, line, words) {
    source = program " --help"
    while ((source | getline line) > 0) {
        if (line !~ /^  onnxd /)
            continue
        split(line, words)
        command[++commands] = words[2]
        usage[commands] = substr(line, length("  onnxd " words[2] " ") + 1)
        source | getline line
        summary[commands] = trimmed(line)
        read_options(commands)
    }
    if (close(source) || !commands)
        fail("`" source "` shows no commands")
}

# "  --name VALUE  help", where a switch has no value, and the help of a long option is on the next line.
function read_options(c,    source, line, previous, n) {
    source = program " " command[c] " --help"
    for (; (source | getline line) > 0; previous = line) {
        if (!match(line, /^  --[^ ]+( [^ ]+)?/))
            continue
        n = ++options[c]
        split(substr(line, 5, RLENGTH - 4), parts, " ")
        name[c, n] = parts[1]
        value[c, n] = parts[2]
        heading[c, n] = previous ~ /^[A-Z]/ ? previous : ""
        if ((help[c, n] = trimmed(substr(line, RLENGTH + 1))) == "" && (source | getline line) > 0)
            help[c, n] = trimmed(line)
    }
    if (close(source) || !options[c])
        fail("`" source "` shows no options")
}

function trimmed(text) {
    sub(/^ +/, "", text)
    return text
}

# Puts `prefix` before each of `characters`. The awks differ on backslashes in gsub.
function escaped(text, characters, prefix,    i, letter, result) {
    for (i = 1; (letter = substr(text, i, 1)) != ""; i++)
        result = result (index(characters, letter) ? prefix : "") letter
    return result
}

# The words that an option takes, or nothing.
function choices(text) {
    return gsub(/\|/, " ", text) ? text : ""
}

function is_path(text) {
    return text == "FILE" || text == "DIR"
}

function roff(text) {
    return "\\&" escaped(text, "-", "\\")
}

function write_man(    c, n, version) {
    (program " --version") | getline version
    print ".TH ONNXD 1 \"\" \"" version "\"\n.SH NAME\nonnxd \\- " ENVIRON["SUMMARY"] "\n.SH SYNOPSIS\n.nf"
    for (c = 1; c <= commands; c++)
        print "\\fBonnxd " command[c] "\\fR " roff(usage[c])
    print ".fi\n.SH DESCRIPTION\nA MODEL is an .onnx file, or a model's folder.\n.PP"
    print roff("A setting such as --max-queue is also the variable ONNXD_MAX_QUEUE and the key max_queue of the")
    print "config file. Flags override variables, which override the file."
    for (c = 1; c <= commands; c++) {
        print ".SH ONNXD " toupper(command[c]) "\n" roff(summary[c]) "."
        for (n = 1; n <= options[c]; n++) {
            if (heading[c, n])
                print ".SS " heading[c, n]
            print ".TP\n\\fB" roff("--" name[c, n]) "\\fR " escaped(roff(value[c, n]), "|", "\\:")
            print roff(help[c, n])
        }
    }
    print ".SH EXIT STATUS\n0 when done, 1 for a failure, and 2 for wrong usage."
}

# Where there are no words, bash offers files.
function write_bash(    c, n, all) {
    print "_onnxd() {\n    local words= word=${COMP_WORDS[COMP_CWORD]}"
    print "    case $COMP_CWORD:${COMP_WORDS[1]}:${COMP_WORDS[COMP_CWORD - 1]}:$word in"
    for (c = 1; c <= commands; c++)
        all = all command[c] " "
    print "    1:*) words='" all "--help --version' ;;"
    for (c = 1; c <= commands; c++) {
        all = ""
        for (n = 1; n <= options[c]; n++) {
            all = all " --" name[c, n]
            if (choices(value[c, n]))
                print "    *:" command[c] ":--" name[c, n] ":*) words='" choices(value[c, n]) "' ;;"
        }
        print "    *:" command[c] ":*:-*) words='" trimmed(all) "' ;;"
    }
    print "    esac\n    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\ncomplete -o default -F _onnxd onnxd"
}

function zsh_word(text) {
    return "'" escaped(text, "'", "'\\'") "'"
}

function write_zsh(    c, n, action) {
    print "#compdef onnxd\nif ((CURRENT == 2)); then\n    local -a subcommands=("
    for (c = 1; c <= commands; c++)
        print "        " zsh_word(command[c] ":" summary[c])
    print "    )\n    _describe command subcommands\n    return\nfi\nshift words\n((CURRENT--))\ncase $words[1] in"
    for (c = 1; c <= commands; c++) {
        print command[c] ") _arguments \\"
        for (n = 1; n <= options[c]; n++) {
            action = is_path(value[c, n]) ? "_files" : choices(value[c, n]) ? "(" choices(value[c, n]) ")" : " "
            action = value[c, n] ? ":" name[c, n] ":" action : ""
            print "    " zsh_word("*--" name[c, n] "[" escaped(help[c, n], "[]:", "\\") "]" action) " \\"
        }
        print "    '*:file:_files' ;;"
    }
    print "esac"
}

function fish_word(text) {
    return "'" escaped(text, "'\\", "\\") "'"
}

function write_fish(    c, n, action) {
    for (c = 1; c <= commands; c++) {
        print "complete -c onnxd -n __fish_use_subcommand -f -a " command[c] " -d " fish_word(summary[c])
        for (n = 1; n <= options[c]; n++) {
            action = is_path(value[c, n]) ? " -r" : value[c, n] ? " -x -a '" choices(value[c, n]) "'" : ""
            print "complete -c onnxd -n '__fish_seen_subcommand_from " command[c] "' -l " name[c, n] action \
                " -d " fish_word(help[c, n])
        }
    }
}

BEGIN {
    read_commands()
    if (form == "man") write_man()
    else if (form == "bash") write_bash()
    else if (form == "zsh") write_zsh()
    else if (form == "fish") write_fish()
    else fail("unknown form '" form "'")
}
