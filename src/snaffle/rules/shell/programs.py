"""What flags, operands and wrappers mean, program by program. No other file knows any of it.

`flags` lists the spellings of each flag, its own name last: `-f|--force`. A final `?` takes an optional attached
value, and `=` takes a value, whose role may follow: `-o|--output=w`. `--=w` is about the operands after `--`.
`operands` lists the role of each operand, and `*` marks the one that repeats. The roles:

    r  a file read           w  a file written          x  a file or tree removed     m  read, then removed
    d  where copies land     i  a folder written into   @  a file read, after an @    f  a file that holds the script
    t  text                  s  the script or pattern, unless a flag gave one
    c  shell code            C  the folder to work in   v  a file read, perhaps as REVISION:FILE
    u  a file used, whose content is not shown          k  a new worktree             -  none of these
    n  a new env file that is made from its example, which only the engine can tell

A rule's operands match in any order once a program lists any.
"""

from snaffle.fast_imports import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal


class ProgramSpec(Record):
    """How one program or sub-command reads its arguments."""

    flags: str = ""
    operands: str = ""
    runs: int | None = None
    """A wrapper: how many operands of its own come before the command that it runs."""
    kind: "Literal['wrapper', 'harmless', 'launcher', 'remote', 'again', 'shell', 'find', 'xargs', 'parallel']" = (
        "wrapper"
    )
    """An allow rule covers a wrapper as written, sees through a harmless one, and is needed on both sides of the rest.
    A remote command meets deny and ask rules only. With `again`, the command is one of the same program."""
    joins: bool = False
    """The words of the command are joined and given to a shell."""
    only_with: str = ""
    """It is a wrapper only with this flag."""
    inert_with: str = ""
    """With one of these flags it runs nothing and touches no operand."""
    writes_with: str = ""
    """With one of these flags it writes the files that it would read."""
    style: "Literal['posix', 'gnu', 'words', 'tar', 'dd']" = "posix"
    """gnu: long flags may be cut short. words: `-name` is one flag. tar: the first dash is optional. dd: `if=x`."""
    plus: bool = False
    """A word that starts with + is a flag too."""
    login: bool = False
    """Given no command, it starts a shell."""
    leading: bool = False
    """Its flags count only before the sub-command."""
    script: bool = False
    """The flags after its first operand are not its own."""
    pairs: str = ""
    """Flags that take a name and then a value."""
    refspecs: bool = False
    """An operand `+a` means --force, `:a` means --delete, and `a:b` names b."""


P = ProgramSpec
_GREP = (
    "-e|--regexp=s -f|--file=f -R|-r|--recursive -i|--ignore-case -n|--line-number -m|--max-count= -A|--after-context= "
    "-B|--before-context= -C|--context= --include= --exclude= --exclude-dir= -l|--files-with-matches -c|--count "
    "-q|--silent|--quiet -v|--invert-match -F|--fixed-strings -E -P -o -w -h -H -I -a -s"
)
_COPY = "-R|-r|--recursive -f|--force -t|--target-directory=d -S|--suffix= -v|--verbose -i|--interactive"
_OWN = "-R|--recursive -f|--silent -v|--verbose"
_MESSAGE = "-m|--message=t -F|--file=r"
_NPM = (
    "--prefix=C -w|--workspace= --registry= --loglevel= --tag= --location= -g|--global -f|--force -D|--save-dev "
    "-s|--silent"
)
_UV = (
    "-p|--python= -w|--with= --with-editable= --with-requirements=r --from= --project= --directory=C --package= "
    "--extra= --group= --only-group= --no-group= --env-file=u --index= --index-url= --cache-dir= --config-file= "
    "--index-strategy= --default-index= --extra-index-url= -f|--find-links= --resolution= --prerelease= --color= "
    "--exclude-newer= --no-extra= --link-mode= -P|--upgrade-package= --python-preference="
)
_EXEC = "-e|--env= -u|--user= -w|--workdir= --env-file=u --index="
_SSH = "-i= -o= -F= -J= -l= -c= -S="

# A key names several programs, separated by commas. A sub-command follows its program's name.
TABLE: dict[str, ProgramSpec] = {
    # Wrappers
    "timeout": P("-s|--signal= -k|--kill-after=", runs=1, kind="harmless"),
    "time": P("-f|--format= -o|--output=w", runs=0, kind="harmless"),
    "nice": P("-n|--adjustment=", runs=0, kind="harmless"),
    "nohup": P(runs=0, kind="harmless"),
    "sudo,doas,pkexec": P(
        "-u|--user= -g|--group= -h|--host= -p|--prompt= -C|--close-from= -D|--chdir=C -R|--chroot= -r|--role= "
        "-t|--type= -T|--command-timeout= -U|--other-user= -l|--list",
        runs=0,
        inert_with="--list",
        login=True,
    ),
    "env": P("-u|--unset= -C|--chdir=C -S|--split-string=c -a|--argv0= -P=", runs=0),
    "command": P("-v -V -p", runs=0, inert_with="-v -V"),
    "exec": P("-a=", runs=0),
    "builtin,setsid,busybox,unbuffer,chronic,caffeinate,fakeroot,cross-env,torsocks,proxychains": P(runs=0),
    "stdbuf": P("-i|--input= -o|--output= -e|--error=", runs=0),
    "ionice": P("-c|--class= -n|--classdata=", runs=0),
    "strace,ltrace": P("-e= -o=w -p= -s=", runs=0),
    "xvfb-run": P("-s|--server-args= -n|--server-num=", runs=0),
    "dotenv": P("-e|-f|--file=u", runs=0),
    "taskset,chrt,chroot,direnv exec,aws-vault exec,rustup run": P(runs=1),
    "sshpass": P("-p= -f=r -d= -P=", runs=0),
    "mise exec,mise x": P("-- -C|--cd=C -c|--command=c", runs=0, only_with="--"),
    "nix develop,nix shell": P("-c|--command", runs=0, only_with="--command"),
    "nix-shell": P("--command|--run=c"),
    "devbox run,infisical run,env-cmd": P("-f|--file=u -e|--env=", runs=0),
    "coverage run": P("-m --source= --include= --omit= --rcfile=r --data-file=w", runs=0),
    "flock": P("-w|--timeout= -E= -c|--command=c", runs=1),
    "su,runuser,script": P("-c|--command=c -s|--shell= -u|--user=", login=True),
    "watch": P("-n|--interval=", runs=0, joins=True),
    "parallel": P("-j|--jobs= -n= -I= -S|--sshlogin= --results=i --joblog=w --env=", runs=0, kind="parallel"),
    "tmux": P("-L= -S= -f=r", leading=True),
    "tmux new,tmux new-session,tmux new-window,tmux neww,tmux split-window,tmux splitw,tmux send-keys,tmux send": P(
        "-s= -n= -t= -c=C -e= -x= -y= -F=", runs=0, joins=True
    ),
    "screen": P("-S= -t= -p= -c=r", runs=0),
    "yarn workspace": P(runs=1, kind="again"),
    "yarn workspaces foreach": P("-j|--jobs= --from= --include= --exclude=", runs=0, kind="again"),
    "eval": P(runs=0, joins=True, kind="launcher"),
    "trap": P(operands="c -*"),
    "uv": P(_UV),
    "uv run,uv tool run,uvx": P(_UV, runs=0),
    "poetry,pdm,pipenv,hatch,rye,pixi": P("-C|--directory=C -P|--project= -e|--env|--environment="),
    "poetry run,pdm run,pipenv run,hatch run,rye run,pixi run,pipx run,dotenv run": P("--spec=", runs=0),
    "conda run,mamba run,micromamba run": P("-n|--name= -p|--prefix= --cwd=C", runs=0),
    "bundle exec,rbenv exec,pyenv exec,asdf exec,corepack,op run,doppler run": P(runs=0),
    "npx,bunx,pnpx,npm exec,pnpm exec,pnpm dlx,yarn exec,yarn dlx,bun x": P("-p|--package= -c|--call=c", runs=0),
    "python": P("-m -c=s -W= -X=", "r -*", runs=0, only_with="-m", script=True),
    "ssh": P(f"{_SSH} -p= -L= -R= -D= -b= -E=w", runs=1, kind="remote", joins=True, login=True),
    "docker exec,podman exec,docker compose exec": P(_EXEC, runs=1, kind="remote"),
    "kubectl exec": P("-c|--container=", runs=1, kind="remote"),
    "sh,bash,dash,zsh,ksh,ash,fish": P("-c -s -n -o= -O= --rcfile|--init-file=r", runs=0, kind="shell", plus=True),
    "source,.": P(operands="u -*"),
    "xargs": P(
        "-I= -i|--replace? -n|--max-args= -P|--max-procs= -L= -l? -s|--max-chars= -d|--delimiter= -E= -e? "
        "-a|--arg-file=r -0|--null -R= -S= -J= --process-slot-var=",
        runs=0,
        kind="xargs",
    ),
    "fd": P("-x|-X|--exec-batch|--exec -t|--type= -e|--extension=", runs=0, only_with="--exec", kind="xargs"),
    "find": P(
        "-name= -iname= -path= -ipath= -regex= -type= -newer= -maxdepth= -mindepth= -mtime= -size= -perm= -user= "
        "-printf=t -fprint=w -fprint0=w -fprintf=w -fls=w -delete",
        "-*",
        kind="find",
        style="words",
    ),
    # git
    "git": P(
        "-C=C -c= --git-dir= --work-tree= --namespace= --config-env= -P|--no-pager -p|--paginate --bare "
        "--no-optional-locks --no-replace-objects --literal-pathspecs",
        leading=True,
    ),
    "git push": P(
        "-f|--force --force-with-lease? --force-if-includes -n|--dry-run -d|--delete -u|--set-upstream --no-verify "
        "--mirror --all --tags --follow-tags --prune -o|--push-option= --repo= --receive-pack= -q|--quiet -v|--verbose",
        style="gnu",
        refspecs=True,
    ),
    "git commit": P(
        f"{_MESSAGE} -n|--no-verify -a|--all --amend --allow-empty -s|--signoff -S|--gpg-sign? --no-gpg-sign "
        "-u|--untracked-files? -C|--reuse-message= -c|--reedit-message= --author=t --date= --trailer=t --fixup=",
        style="gnu",
    ),
    "git reset": P("--hard --soft --mixed --merge --keep -q|--quiet", style="gnu"),
    "git clean": P("-f|--force -d -x -X -n|--dry-run -e|--exclude= -i -q", style="gnu"),
    "git branch": P("-d|--delete -f|--force -m|--move -c|--copy -r|--remotes -a|--all -D -M -C", "-*", style="gnu"),
    "git checkout": P(
        "-f|--force -b= -B= --orphan= -p|--patch --pathspec-from-file=r --conflict= -t -q -m --=i", "- i*", style="gnu"
    ),
    "git switch": P("-f|--discard-changes|--force -c|--create= -C|--force-create= --conflict=", style="gnu"),
    "git restore": P(
        "-s|--source= -S|--staged -W|--worktree --pathspec-from-file=r -U|--unified= --conflict= --inter-hunk-context=",
        "i*",
        style="gnu",
    ),
    "git tag": P(f"{_MESSAGE} -d|--delete -f|--force -a|--annotate -l|--list", style="gnu"),
    "git merge,git notes": P(f"{_MESSAGE} --no-verify --abort", style="gnu"),
    "git stash": P(f"{_MESSAGE} -u|--include-untracked -a|--all -p|--patch -S|--staged"),
    "git stash push,git stash save,git stash apply,git stash pop,git stash drop,git stash clear,git reflog expire": P(),
    "git reflog delete,git filter-branch,git filter-repo,git read-tree,git cherry-pick,git revert,git am": P(),
    "git update-ref": P("-m=t -d"),
    "git checkout-index,git worktree remove,git submodule deinit,git submodule update": P("-f|--force", style="gnu"),
    "git fetch,git pull": P("-f|--force -p|--prune -r|--rebase?"),
    "git rebase": P("-i|--interactive -x|--exec=c --onto= --abort --skip --no-verify", style="gnu"),
    "pre-commit uninstall,prek uninstall,lefthook uninstall,husky uninstall": P(),
    "git add": P("-f|--force -A|--all -u|--update -p|--patch", "r*"),
    "git rm": P("-f|--force -r --cached -n|--dry-run", "x*", inert_with="--cached --dry-run"),
    "git mv": P("-f|--force", "m* d"),
    "git diff,git show,git blame,git cat-file": P("--output=w -S=t -G=t -L=", "v*"),
    "git log": P("--grep=t -S=t -G=t --author=t --output=w -n|--max-count= -p|--patch"),
    "git grep": P(_GREP, "s r*"),
    "git clone": P("-b|--branch= --depth= -o|--origin= -c|--config= --filter= -j|--jobs=", "- i"),
    "git init": P("-b|--initial-branch= --template= --object-format=", "i"),
    "git worktree add": P("-b= -B= --reason=t", "k"),
    "git config": P("--global --system --local -f|--file="),
    "git bisect run": P(runs=0),
    "git submodule foreach": P(runs=0, joins=True),
    "gh": P("-R|--repo= -b|--body=t -t|--title=t --notes=t --body-file=r --search=t"),
    "gh gist create": P("-d|--desc=t -f|--filename=", "r*"),
    "gh api": P("-X|--method= -f|--raw-field=t -F|--field=@ -H|--header= --input=r -q|--jq=t"),
    # Other programs with sub-commands
    "npm,bun": P(_NPM),
    "pnpm,yarn": P("-C|--cwd|--dir=C -F|--filter= -r|--recursive -w|--workspace-root -g|--global -f|--force"),
    "pip": P("-r|--requirement=r -U|--upgrade -e|--editable= -i|--index-url= -t|--target=i --user --python="),
    "cargo": P("-p|--package= --manifest-path= --config= --color= -Z= --locked --offline --frozen", plus=True),
    "make": P(
        "-C|--directory=C -f|--file=r -j|--jobs? -n|--dry-run -B|--always-make -s|--silent -k|--keep-going", "-*"
    ),
    "docker,podman": P("-H|--host= -c|--context= --config= -l|--log-level= -D|--debug", leading=True),
    "docker rm,docker rmi,docker system,docker volume,docker image": P("-f|--force -a|--all -v|--volumes"),
    "docker cp,kubectl cp,aws s3 cp,aws s3 mv,aws s3 sync,gsutil cp": P(operands="r -*"),
    "docker run": P(f"{_EXEC} -v|--volume= -p|--publish= --name= --net|--network= --privileged --rm"),
    "docker compose": P("-f|--file= -p|--project-name= --profile= --env-file=u --project-directory=", leading=True),
    "docker compose down": P("-v|--volumes -t|--timeout= --rmi="),
    "kubectl,oc": P(
        "-n|--namespace= --context= --kubeconfig= --cluster= --user= --as= -s|--server= -o|--output= -l|--selector= "
        "-f|--filename=r -A|--all-namespaces --all --force --dry-run?"
    ),
    "kubectl logs": P("-f|--follow -c|--container="),
    "helm": P("-n|--namespace= --kube-context= --kubeconfig= -f|--values=r --set= --dry-run?"),
    "aws": P("--profile= --region= --output= --endpoint-url= --query=t --no-cli-pager --recursive --dryrun|--dry-run"),
    "gcloud,az": P("--project= --account= --configuration= --format= --subscription= -q|--quiet"),
    "terraform,tofu": P("-chdir=C -var= -var-file=r -target= -out=w -auto-approve", style="words"),
    "go,java,openssl": P("-in=r -out=w", style="words"),
    "systemctl": P("-H|--host= -t|--type= --user --now"),
    "apt": P("-y|--assume-yes|--yes -o|--option= -t|--target-release="),
    "psql": P("-c|--command= -f|--file=r -o|--output=w -d|--dbname= -h|--host= -U|--username= -p|--port="),
    "kill,pkill,killall": P("-s|--signal=", "-*", style="words"),
    # Files
    "echo,printf": P(operands="t*"),
    "cat,tac,nl,less,more,bat,strings,od,hexdump,base64,base32,wc,rev,paste,comm,join,cmp,fold,fmt,expand,column,pr,"
    "md5sum,sha1sum,sha256sum,sha512sum,shasum,cksum,zcat,bzcat,xzcat,view,json.tool": P(operands="r*"),
    "head,tail": P("-n|--lines= -c|--bytes= -f|--follow?", "r*"),
    "cut": P("-d|--delimiter= -f|--fields= -c|--characters= -b|--bytes=", "r*"),
    "diff": P("-x|--exclude= -I= -L|--label= --from-file=r --to-file=r", "r*"),
    "sort,shuf,iconv": P("-o|--output=w -k|--key= -t=", "r*"),
    "uniq": P("-f= -s= -w=", "r w"),
    "xxd": P("-c= -g= -l= -o= -s=", "r w"),
    "split,csplit,sqlite3": P("-b= -l= -n= -a=", "r -*"),
    "gpg,age,sops": P("-o|--output=w -r|--recipient= -i|--identity=r", "r*"),
    "ssh-keygen": P("-f=r -t= -b= -C=t -N=t"),
    "venv,virtualenv,uv venv": P("-p|--python= --prompt=", "i*"),
    "grep,zgrep": P(f"{_GREP} -L|--files-without-match -d|--directories=", "s r*"),
    "rg,ag,ack": P(
        f"{_GREP} -g|--iglob|--glob= -t|--type= -T|--type-not= -r|--replace=t --sort= --color= -u|--unrestricted "
        "-.|--hidden -M|--max-columns= -d|--max-depth= --max-filesize= -j|--threads= --files --files-without-match",
        "s r*",
        inert_with="--files",
    ),
    "sed": P("-i|--in-place? -e|--expression=s -f|--file=f -n|--quiet", "s r*", writes_with="--in-place", style="gnu"),
    "awk": P("-F= -v= -f|--file=f -i|--include=", "s r*", writes_with="--include"),
    "jq": P(
        "-f|--from-file=f --arg=t --argjson=t --slurpfile=r --rawfile=r --indent= --args --jsonargs",
        "s r*",
        pairs="--arg --argjson --slurpfile --rawfile",
        inert_with="--args --jsonargs",
    ),
    "yq,yq e,yq eval": P("-i|--inplace -o|--output-format=", "s r*", writes_with="--inplace"),
    "perl,ruby": P("-i? -e|-E=s -I= -M=", "f r*", writes_with="-i"),
    "node": P("-e|--eval=s -p|-pe|--print=s -r|--require= --env-file=u", "r -*", script=True),
    "vi,vim,nvim,nano,emacs,ed,ex,tee,dos2unix,unix2dos,sponge": P("-a|--append", "w*"),
    "touch": P("-d|--date= -t= -r|--reference=", "w*"),
    "truncate": P("-s|--size= -r|--reference=", "w*"),
    "shred": P("-n|--iterations= -s|--size=", "w*"),
    "mkdir,mkfifo": P("-m|--mode= -p|--parents", "i*"),
    "rm": P("-R|-r|--recursive -f|--force -d|--dir -v|--verbose -i --no-preserve-root", "x*", style="gnu"),
    "rmdir,unlink,trash,rimraf": P(operands="x*"),
    "mkfs,wipefs,blkdiscard,mkswap": P("-t|--type= -L= -n=", "w*"),
    "cp": P(f"{_COPY} -a|--archive", "r* d", style="gnu"),
    "mv": P(_COPY, "m* d", style="gnu"),
    "ln": P(f"{_COPY} -s|--symbolic", "r* d"),
    "install": P(f"{_COPY} -m|--mode= -o|--owner= -g|--group= -d|--directory", "r* d", writes_with="--directory"),
    "rsync": P(
        "-a|--archive -r|--recursive -e|--rsh= --exclude= --include= -f|--filter= -n|--dry-run "
        "--delete-after|--delete-before|--delete-excluded|--delete",
        "r* d",
        inert_with="--dry-run",
    ),
    "scp": P(f"{_SSH} -P=", "r* d"),
    "chmod,chown,chgrp": P(_OWN, "- w*"),
    "dd": P("if=r of=w", style="dd"),
    "patch": P("-i|--input=r -o|--output=w -p|--strip= -d|--directory=C", "w r", inert_with="--dry-run"),
    "tar": P("-f|--file=r -C|--directory= -c|--create -x|--extract -t|--list --exclude= -T=r", "r*", style="tar"),
    "zip": P("-x|--exclude= -r|--recurse-paths", "w r*"),
    "unzip": P("-d=i -x=", "r -*"),
    "gzip,gunzip,bzip2,xz": P("-c|--stdout -t|--test -l|--list -k|--keep", "w*"),
    "curl": P(
        "-o|--output=w -T|--upload-file=r -d|--data=@ --data-binary=@ --data-urlencode=@ --json=@ -F|--form=@ "
        "-H|--header=@ -X|--request= -K|--config=r -c|--cookie-jar=w -D|--dump-header=w --output-dir=i -u|--user= "
        "-A|--user-agent= -w|--write-out=t -m|--max-time= -k|--insecure -s|--silent -L|--location -f|--fail",
        "-*",
    ),
    "wget": P("-O|--output-document=w -o|--output-file=w -P|--directory-prefix=i -i|--input-file=r --post-file=r"),
}

_READS = {"": "r*"}
ROLES_WITH: dict[str, dict[str, dict[str, str]]] = {
    "tar": {"--create": {"--file": "w", "--directory": "r"}, "--extract": {"--directory": "i", "": "-*"}},
    "git log": {"--patch": _READS},
    "git restore": {"--staged": {"": "-*"}, "--worktree": {"": "i*"}},
    "chmod": {mode: {"": "w*"} for mode in ("-r", "-w", "-x")},
    **{name: {"-R": _READS} for name in ("vi", "vim", "nvim")},
    **{
        name: dict.fromkeys(("--stdout", "--test", "--list", "--keep"), _READS)
        for name in ("gzip", "gunzip", "bzip2", "xz")
    },
}
"""Roles that change when a flag is present; a later flag here wins. The empty name stands for the operands."""

_KILL = dict.fromkeys(("-KILL", "-SIGKILL", "--signal=9", "--signal=KILL", "--signal=SIGKILL"), "-9")
SHORTHANDS: dict[str, dict[str, str]] = {
    "git branch": {"-D": "--delete --force", "-M": "--move --force", "-C": "--copy --force"},
    **{name: {"--location=global": "--global"} for name in ("npm", "npm install", "npm uninstall")},
    **dict.fromkeys(("kill", "pkill", "killall"), _KILL),
}
"""A flag, perhaps with one value, that stands for others."""

SYNONYMS = {
    "python3": "python",
    "pip3": "pip",
    "nodejs": "node",
    **dict.fromkeys(("gawk", "mawk", "nawk"), "awk"),
    "egrep": "grep",
    "fgrep": "grep",
    "gsed": "sed",
    "gtimeout": "timeout",
    "fdfind": "fd",
    "apt-get": "apt",
    "docker-compose": "docker compose",
    "docker container": "docker",
    "docker image rm": "docker rmi",
    "docker image push": "docker push",
    "docker image remove": "docker rmi",
    "docker remove": "docker rm",
    "docker volume remove": "docker volume rm",
    "kubectl delete ns": "kubectl delete namespace",
    "kubectl delete namespaces": "kubectl delete namespace",
    "kubectl delete po": "kubectl delete pod",
    "kubectl delete pods": "kubectl delete pod",
    "git stage": "git add",
    "npm i": "npm install",
    "npm add": "npm install",
    "npm rm": "npm uninstall",
    "npm remove": "npm uninstall",
    "npm un": "npm uninstall",
    "npm t": "npm test",
    "npm x": "npm exec",
    "npm run-script": "npm run",
    "pnpm i": "pnpm install",
    "bun i": "bun install",
    "helm delete": "helm uninstall",
}

SWITCHES = frozenset({"--verbose", "--quiet", "--silent", "--debug", "--yes", "--force", "--dry-run", "--help"})
"""Flags that take no value in any program. Another unlisted flag may have the next word as its value."""

DRY_RUNS = frozenset({"git", "kubectl", "oc", "helm", "rsync", "aws", "make", "apt", "pip", "gcloud", "supabase"})
"""The programs that do nothing when given --dry-run. So does any program's `publish`."""
SQL_CLIENTS = ("psql", "mysql", "sqlite3")
SEARCHERS = frozenset({"grep", "rg", "ag", "ack", "git grep"})
INTERPRETERS = frozenset({"python", "node", "ruby", "perl", "awk"})
GIT_RUNS = ("GIT_SSH", "GIT_SSH_COMMAND", "GIT_PROXY_COMMAND", "core.sshcommand")
"""The variables and settings that give git another program to reach a remote with."""
FIND_ACTIONS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
PRINTERS = frozenset({"echo", "printf"})
DECLARERS = frozenset({"export", "declare", "local", "readonly", "typeset"})
INPUT_READERS = frozenset({"read", "mapfile", "readarray", "getopts"})

PRINTS_NAMES = tuple(
    "ls,find,fd,which,command -v,whoami,hostname,realpath,grep -l,grep -rl,rg -l,rg --files,git ls-files,git branch,"  # noqa: SIM905
    "git remote,git tag,git describe,git symbolic-ref,git rev-parse --abbrev-ref,git rev-parse --show-toplevel,"
    "git diff --name-only".split(",")
)
"""How the commands start that print names of files or branches, which are taken not to be flags."""
PRINTS_FRESH = tuple(
    "mktemp,date,uuidgen,nproc,id,pgrep,pidof,lsof -t,lsof -ti,git merge-base,git rev-parse HEAD,"  # noqa: SIM905
    "git rev-parse --short,docker ps -q,docker ps -aq,docker images -q".split(",")
)
"""How the commands start that print numbers, hashes or temporary names, which no rule spells out."""
FILTERS = frozenset({"grep", "head", "tail", "sort", "uniq"})
"""The programs that pass on some of the lines that they are given."""
PROJECT_ROOTS = ("$(git rev-parse --show-toplevel)", "$CLAUDE_PROJECT_DIR", "${CLAUDE_PROJECT_DIR}")

HARMLESS_VARIABLES = frozenset(
    "CI DEBUG NO_COLOR FORCE_COLOR CLICOLOR COLORTERM TERM COLUMNS LINES TZ LANG LANGUAGE LC_ALL LC_CTYPE LC_COLLATE "  # noqa: SIM905
    "LC_TIME NODE_ENV RAILS_ENV RUST_LOG RUST_BACKTRACE PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONHASHSEED "
    "PYTHONUTF8 PYTHONIOENCODING GOOS GOARCH CGO_ENABLED GO111MODULE".split()
)
"""The variables that may be set before a command without spoiling its allow rule."""

STEERING_VARIABLES = ("PATH", "IFS", "HOME", "ENV", "SHELL", "CDPATH", "PS4", "PAGER", "EDITOR", "VISUAL")
STEERING_PREFIXES = ("BASH", "LD_", "DYLD_", "GIT_", "PYTHON", "NODE_", "NPM_", "PERL", "RUBY", "XDG_")
"""Setting one of these changes what later commands run, so even a bare assignment needs an allow rule."""

PROGRAMS = {name: program for names, program in TABLE.items() for name in names.split(",")}
WRAPPERS = frozenset(name.partition(" ")[0] for name, program in PROGRAMS.items() if program.runs is not None)
