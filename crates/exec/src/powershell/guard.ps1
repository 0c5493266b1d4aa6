# Runs in a script's runspace before it. It returns why the script is refused, if it is, and else leaves a hook
# that refuses the same commands when their names or arguments are made at run time.

using namespace System.Management.Automation
using namespace System.Management.Automation.Language

param([hashtable] $Request)

$dangerousCommands = @(
    'Format-Volume', 'Clear-Disk', 'Initialize-Disk', 'Remove-Partition', 'Stop-Computer', 'Restart-Computer',
    'Set-ExecutionPolicy', 'shutdown', 'reboot', 'halt', 'poweroff', 'mkfs*', 'fdisk', 'parted', 'wipefs',
    'dd of=/dev/[hmnsvx][dmv]*', 'rm /', 'rm /[*]', 'Remove-Item /', 'Remove-Item /[*]'
)
$aliases = @{}
foreach ($alias in Get-Alias) { $aliases[$alias.Name] = $alias.Definition }

# Strips a command's module or folder from its name, and resolves an alias.
$getPlainName = {
    param([string] $Name)
    $plain = $Name -replace '^.*[\\/]'
    $aliases[$plain] ?? $plain
}.GetNewClosure()

$entries = foreach ($text in @($Request.restricted) + $(if ($Request.blocks_dangerous) { $dangerousCommands })) {
    if (-not $text) { continue }
    $words = @([regex]::Matches($text, '"[^"]*"|''[^'']*''|\S+').ForEach({ $_.Value.Trim('"', "'") }))
    # A value counts under any parameter, since -Path has -LiteralPath and a position beside it.
    $wanted = for ($index = 1; $index -lt $words.Length; $index++) {
        if ($words[$index] -notlike '-*' -or $words[$index + 1] -notmatch '^[^-]') { $words[$index] }
    }
    @{ Text = $text; Name = & $getPlainName $words[0]; Wanted = @($wanted) }
}

$findEntries = {
    param([string] $Name)
    $plain = & $getPlainName $Name
    foreach ($entry in $entries) { if ($plain -like $entry.Name) { $entry } }
}.GetNewClosure()

# Names the first of the entries whose every argument is among the words.
$findRefusal = {
    param([object[]] $Entries, [string[]] $Words, [string] $Folder)
    $values = foreach ($word in $Words) {
        $word
        if ($word -and $word -notmatch '^[-$]|\x00') { [IO.Path]::GetFullPath($word, $Folder) }
    }
    $switches = @(foreach ($word in $Words) { if ($word -match '^-\w') { $word.TrimEnd(':') } })
    foreach ($entry in $Entries) {
        $missing = foreach ($wanted in $entry.Wanted) {
            $isAbbreviated = $switches.Where({ $wanted.StartsWith($_, 'OrdinalIgnoreCase') })
            if (-not $isAbbreviated -and -not @($values).Where({ $_ -like $wanted }).Count) { $wanted }
        }
        if ($null -eq $missing) { return "It calls a restricted command: $($entry.Text)" }
    }
}

$errors = $null
$tree = [Parser]::ParseInput($Request.script, [ref] $null, [ref] $errors)
if ($errors) { return "It does not parse. Line $($errors[0].Extent.StartLineNumber): $($errors[0].Message)" }
foreach ($command in $tree.FindAll({ $args[0] -is [CommandAst] }, $true)) {
    $named = if ($command.GetCommandName()) { & $findEntries $command.GetCommandName() }
    if (-not $named) { continue }
    $words = foreach ($element in $command.CommandElements | Select-Object -Skip 1) {
        if ($element -is [CommandParameterAst]) {
            "-$($element.ParameterName)"
            $element = $element.Argument
        }
        foreach ($part in $(if ($element -is [ArrayLiteralAst]) { $element.Elements } else { $element })) {
            if ($part -is [ConstantExpressionAst] -or $part -is [ExpandableStringExpressionAst]) { $part.Value }
        }
    }
    $refusal = & $findRefusal $named $words $PWD.ProviderPath
    if ($refusal) { return $refusal }
}
if (-not $Request.blocks_dangerous) { return }

# A command's proxy is no closure, since that would hide its caller's preferences, such as -WhatIf, from it.
$global:PSGuard = @{
    Watched = [Collections.Generic.List[hashtable]]::new()
    Check = {
        param([int] $Number, [object[]] $Given, [Collections.IDictionary] $Bound, [string] $Folder)
        $named = foreach ($parameter in $Bound.GetEnumerator()) {
            if (-not $parameter.Value) { continue }
            "-$($parameter.Key)"
            $parameter.Value
        }
        $words = foreach ($argument in $Given + $named) { foreach ($word in $argument) { "$word" } }
        $refusal = & $findRefusal $PSGuard.Watched[$Number].Entries $words $Folder
        if ($refusal) { throw "The script was stopped. $refusal" }
    }.GetNewClosure()
}

$makeProxy = {
    param([CommandInfo] $Command, [object[]] $Entries)
    $real = "`$PSGuard.Watched[$($PSGuard.Watched.Count)].Command"
    $check = "& `$PSGuard.Check $($PSGuard.Watched.Count) {0} `$PSBoundParameters " +
        '$ExecutionContext.SessionState.Path.CurrentFileSystemLocation.ProviderPath;'
    $PSGuard.Watched.Add(@{ Command = $Command; Entries = $Entries })
    if ($Command -isnot [CmdletInfo]) {
        return "$($check -f '$args') if (`$MyInvocation.ExpectingInput) { `$input | & $real @args } else { & $real @args }"
    }
    $proxy = [ProxyCommand]::Create([CommandMetadata]::new($Command))
    $proxy = [regex]::Replace($proxy, '\$ExecutionContext\.InvokeCommand\.GetCommand\(.*\)', { $real })
    $proxy = $proxy.Replace('$scriptCmd = ', "$($check -f '@()') `$scriptCmd = ")
    $proxy.Replace('$steppablePipeline.Process(', "$($check -f '@($_)') `$steppablePipeline.Process(")
}

$proxies = @{}
$ExecutionContext.InvokeCommand.PostCommandLookupAction = {
    param([string] $Name, [CommandLookupEventArgs] $Lookup)
    $command = if ($Lookup.Command -is [AliasInfo]) { $Lookup.Command.ResolvedCommand } else { $Lookup.Command }
    $named = if ($command) { & $findEntries $command.Name }
    if (-not $named) { return }
    $key = if ($command -is [CmdletInfo]) { $command.ImplementingType } else { $command }
    $proxies[$key] ??= [scriptblock]::Create((& $makeProxy $command $named))
    $Lookup.CommandScriptBlock = $proxies[$key]
}.GetNewClosure()
