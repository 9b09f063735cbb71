"""Evaluates CloudFormation's intrinsic functions, so that tests can run what a template describes."""

ACCOUNT = "000000000000"
REGION = "us-east-1"
PSEUDO = {
    "AWS::AccountId": ACCOUNT,
    "AWS::Partition": "aws",
    "AWS::Region": REGION,
    "AWS::StackId": f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/platform/1",
    "AWS::URLSuffix": "amazonaws.com",
}


def resolve(value, lookup):
    """Returns the value with its intrinsic functions evaluated.

    `lookup(name, attribute)` supplies what the template refers to. `attribute` is None for Ref, the
    attribute's name for Fn::GetAtt, and "Export" for Fn::ImportValue.
    """
    match value:
        case {"Ref": name}:
            return PSEUDO.get(name) or lookup(name, None)
        case {"Fn::GetAtt": [name, attribute]}:
            return lookup(name, attribute)
        case {"Fn::ImportValue": name}:
            return lookup(name, "Export")
        case {"Fn::GetStackOutput": {"StackName": stack, "OutputName": name}}:
            return f"{stack}.{name}"
        case {"Fn::Join": [separator, parts]}:
            return separator.join(resolve(parts, lookup))
        case {"Fn::Split": [separator, text]}:
            return resolve(text, lookup).split(separator)
        case {"Fn::Select": [index, items]}:
            return resolve(items, lookup)[int(index)]
        case {"Fn::GetAZs": _}:
            return [REGION + zone for zone in "abc"]
        case {"Fn::Base64": text}:
            return resolve(text, lookup)  # The text is not encoded, because tests read and run the user data.
        case {"Fn::Sub": str(text)}:
            for name, replacement in PSEUDO.items():
                text = text.replace("${" + name + "}", replacement)
            return text
        case dict():
            return {key: resolve(item, lookup) for key, item in value.items()}
        case list():
            return [resolve(item, lookup) for item in value]
    return value
