Description: The shared VPC
Outputs:
  ExportsOutputRefVpc8378EB38272D6E3A:
    Export: {Name: 'platform-network:ExportsOutputRefVpc8378EB38272D6E3A'}
    Value: ${Vpc8378EB38}
  ExportsOutputRefVpcintraSubnet1SubnetACB5BE0B91C31E18:
    Export: {Name: 'platform-network:ExportsOutputRefVpcintraSubnet1SubnetACB5BE0B91C31E18'}
    Value: ${VpcintraSubnet1SubnetACB5BE0B}
  ExportsOutputRefVpcintraSubnet2SubnetCC42BDDA54724817:
    Export: {Name: 'platform-network:ExportsOutputRefVpcintraSubnet2SubnetCC42BDDA54724817'}
    Value: ${VpcintraSubnet2SubnetCC42BDDA}
  ExportsOutputRefVpcintraSubnet3Subnet503A6F77DFBD77A4:
    Export: {Name: 'platform-network:ExportsOutputRefVpcintraSubnet3Subnet503A6F77DFBD77A4'}
    Value: ${VpcintraSubnet3Subnet503A6F77}
  ExportsOutputRefVpcprivateSubnet1SubnetCEAD37168693D373:
    Export: {Name: 'platform-network:ExportsOutputRefVpcprivateSubnet1SubnetCEAD37168693D373'}
    Value: ${VpcprivateSubnet1SubnetCEAD3716}
  ExportsOutputRefVpcprivateSubnet2Subnet2DE7549CDF5ACE3D:
    Export: {Name: 'platform-network:ExportsOutputRefVpcprivateSubnet2Subnet2DE7549CDF5ACE3D'}
    Value: ${VpcprivateSubnet2Subnet2DE7549C}
  ExportsOutputRefVpcprivateSubnet3SubnetA5AC68D907737EDC:
    Export: {Name: 'platform-network:ExportsOutputRefVpcprivateSubnet3SubnetA5AC68D907737EDC'}
    Value: ${VpcprivateSubnet3SubnetA5AC68D9}
  GuardsDigest7FEEDAE7:
    Description: Changes when a guarded setting does
    Value:
      Fn::Select:
      - 0
      - [8dad2612, '${Settings}', '${NetworkVpcId}', '${NetworkCidr}', '${NetworkZones}', '${EtcdNamespace}', '${EtcdClients}', '${EtcdLockBackups}', '${EksServiceCidr}', '${ContivKubernetesName}', '${ContivUid}',
        '${ContivGid}', '${ContivClientPort}', '${ContivPeerPort}', '${ContivDataDir}', '${ContivConfDir}']
Resources:
  CustomVpcRestrictDefaultSGCustomResourceProviderHandlerDC833E5E:
    DependsOn: [CustomVpcRestrictDefaultSGCustomResourceProviderRole26592FE0]
    Properties:
      Code: {S3Bucket: 'cdk-hnb659fds-assets-${AWS::AccountId}-${AWS::Region}', S3Key: HASH.zip}
      Description: Lambda function for removing all inbound/outbound rules from the VPC default security group
      Handler: __entrypoint__.handler
      MemorySize: 128
      Role: ${CustomVpcRestrictDefaultSGCustomResourceProviderRole26592FE0.Arn}
      Runtime: nodejs24.x
      Timeout: 900
    Type: AWS::Lambda::Function
  CustomVpcRestrictDefaultSGCustomResourceProviderRole26592FE0:
    Properties:
      AssumeRolePolicyDocument:
        Statement:
        - Action: sts:AssumeRole
          Effect: Allow
          Principal: {Service: lambda.amazonaws.com}
        Version: '2012-10-17'
      ManagedPolicyArns: ['arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole']
      Policies:
      - PolicyDocument:
          Statement:
          - Action: ['ec2:AuthorizeSecurityGroupIngress', 'ec2:AuthorizeSecurityGroupEgress', 'ec2:RevokeSecurityGroupIngress', 'ec2:RevokeSecurityGroupEgress']
            Effect: Allow
            Resource: ['arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${Vpc8378EB38.DefaultSecurityGroup}']
          Version: '2012-10-17'
        PolicyName: Inline
    Type: AWS::IAM::Role
  FlowLogKeyA9968EC3:
    DeletionPolicy: Delete
    Properties:
      Description: Encrypts VPC flow logs
      EnableKeyRotation: true
      KeyPolicy:
        Statement:
        - Action: kms:*
          Effect: Allow
          Principal: {AWS: 'arn:${AWS::Partition}:iam::${AWS::AccountId}:root'}
          Resource: '*'
        - Action: ['kms:Decrypt', 'kms:Describe*', 'kms:Encrypt', 'kms:GenerateDataKey*', 'kms:ReEncrypt*']
          Condition:
            ArnLike: {'kms:EncryptionContext:aws:logs:arn': 'arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:*'}
          Effect: Allow
          Principal: {Service: 'logs.${AWS::Region}.amazonaws.com'}
          Resource: '*'
        Version: '2012-10-17'
    Type: AWS::KMS::Key
    UpdateReplacePolicy: Delete
  FlowLogPolicyB9FF45F2:
    Properties:
      Description: ''
      Path: /
      PolicyDocument:
        Statement:
        - Action: ['logs:CreateLogStream', 'logs:DescribeLogStreams', 'logs:PutLogEvents']
          Effect: Allow
          Resource: ${FlowLogs16C1943A.Arn}
        Version: '2012-10-17'
    Type: AWS::IAM::ManagedPolicy
  FlowLogRoleCB27E7DF:
    Properties:
      AssumeRolePolicyDocument:
        Statement:
        - Action: sts:AssumeRole
          Condition:
            StringEquals: {'aws:SourceAccount': '${AWS::AccountId}'}
          Effect: Allow
          Principal: {Service: vpc-flow-logs.amazonaws.com}
        Version: '2012-10-17'
      ManagedPolicyArns: ['${FlowLogPolicyB9FF45F2}']
    Type: AWS::IAM::Role
  FlowLogs16C1943A:
    DeletionPolicy: Delete
    Properties: {KmsKeyId: '${FlowLogKeyA9968EC3.Arn}', RetentionInDays: 14}
    Type: AWS::Logs::LogGroup
    UpdateReplacePolicy: Delete
  Vpc8378EB38:
    Properties:
      CidrBlock: 10.0.0.0/16
      EnableDnsHostnames: true
      EnableDnsSupport: true
      InstanceTenancy: default
      Tags:
      - {Key: Name, Value: platform}
    Type: AWS::EC2::VPC
  VpcFlowLog8FF33A73:
    Properties:
      DeliverLogsPermissionArn: ${FlowLogRoleCB27E7DF.Arn}
      LogDestinationType: cloud-watch-logs
      LogGroupName: ${FlowLogs16C1943A}
      ResourceId: ${Vpc8378EB38}
      ResourceType: VPC
      Tags:
      - {Key: Name, Value: platform-network/Vpc/FlowLog}
      TrafficType: ALL
    Type: AWS::EC2::FlowLog
  VpcIGWD7BA715C:
    Properties:
      Tags:
      - {Key: Name, Value: platform}
    Type: AWS::EC2::InternetGateway
  VpcRestrictDefaultSecurityGroupCustomResourceC73DA2BE:
    DeletionPolicy: Delete
    Properties: {Account: '${AWS::AccountId}', DefaultSecurityGroupId: '${Vpc8378EB38.DefaultSecurityGroup}', ServiceToken: '${CustomVpcRestrictDefaultSGCustomResourceProviderHandlerDC833E5E.Arn}'}
    Type: Custom::VpcRestrictDefaultSG
    UpdateReplacePolicy: Delete
  VpcS3A5408339:
    Properties:
      RouteTableIds: ['${VpcprivateSubnet1RouteTable1979EACB}', '${VpcprivateSubnet2RouteTable4D0FFC8C}', '${VpcprivateSubnet3RouteTableAF0D9985}', '${VpcpublicSubnet1RouteTable15C15F8E}', '${VpcpublicSubnet2RouteTableC5A6DF77}',
        '${VpcpublicSubnet3RouteTable80517A9C}', '${VpcintraSubnet1RouteTable1BFE53FB}', '${VpcintraSubnet2RouteTable6EE27E2D}', '${VpcintraSubnet3RouteTable5E1CE65A}']
      ServiceName: com.amazonaws.${AWS::Region}.s3
      Tags:
      - {Key: Name, Value: platform}
      VpcEndpointType: Gateway
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::VPCEndpoint
  VpcVPCGWBF912B6E:
    Properties: {InternetGatewayId: '${VpcIGWD7BA715C}', VpcId: '${Vpc8378EB38}'}
    Type: AWS::EC2::VPCGatewayAttachment
  VpcintraSubnet1RouteTable1BFE53FB:
    Properties:
      Tags:
      - {Key: Name, Value: platform-network/Vpc/intraSubnet1}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::RouteTable
  VpcintraSubnet1RouteTableAssociationCFF2C7BF:
    Properties: {RouteTableId: '${VpcintraSubnet1RouteTable1BFE53FB}', SubnetId: '${VpcintraSubnet1SubnetACB5BE0B}'}
    Type: AWS::EC2::SubnetRouteTableAssociation
  VpcintraSubnet1SubnetACB5BE0B:
    Properties:
      AvailabilityZone:
        Fn::Select:
        - 0
        - {'Fn::GetAZs': ''}
      CidrBlock: 10.0.52.0/24
      MapPublicIpOnLaunch: false
      Tags:
      - {Key: 'aws-cdk:subnet-name', Value: intra}
      - {Key: 'aws-cdk:subnet-type', Value: Isolated}
      - {Key: Name, Value: platform-network/Vpc/intraSubnet1}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::Subnet
  VpcintraSubnet2RouteTable6EE27E2D:
    Properties:
      Tags:
      - {Key: Name, Value: platform-network/Vpc/intraSubnet2}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::RouteTable
  VpcintraSubnet2RouteTableAssociation7647F30D:
    Properties: {RouteTableId: '${VpcintraSubnet2RouteTable6EE27E2D}', SubnetId: '${VpcintraSubnet2SubnetCC42BDDA}'}
    Type: AWS::EC2::SubnetRouteTableAssociation
  VpcintraSubnet2SubnetCC42BDDA:
    Properties:
      AvailabilityZone:
        Fn::Select:
        - 1
        - {'Fn::GetAZs': ''}
      CidrBlock: 10.0.53.0/24
      MapPublicIpOnLaunch: false
      Tags:
      - {Key: 'aws-cdk:subnet-name', Value: intra}
      - {Key: 'aws-cdk:subnet-type', Value: Isolated}
      - {Key: Name, Value: platform-network/Vpc/intraSubnet2}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::Subnet
  VpcintraSubnet3RouteTable5E1CE65A:
    Properties:
      Tags:
      - {Key: Name, Value: platform-network/Vpc/intraSubnet3}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::RouteTable
  VpcintraSubnet3RouteTableAssociation5E5858F2:
    Properties: {RouteTableId: '${VpcintraSubnet3RouteTable5E1CE65A}', SubnetId: '${VpcintraSubnet3Subnet503A6F77}'}
    Type: AWS::EC2::SubnetRouteTableAssociation
  VpcintraSubnet3Subnet503A6F77:
    Properties:
      AvailabilityZone:
        Fn::Select:
        - 2
        - {'Fn::GetAZs': ''}
      CidrBlock: 10.0.54.0/24
      MapPublicIpOnLaunch: false
      Tags:
      - {Key: 'aws-cdk:subnet-name', Value: intra}
      - {Key: 'aws-cdk:subnet-type', Value: Isolated}
      - {Key: Name, Value: platform-network/Vpc/intraSubnet3}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::Subnet
  VpcprivateSubnet1DefaultRouteB506891A:
    Properties: {DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: '${VpcpublicSubnet1NATGatewayA036E8A6}', RouteTableId: '${VpcprivateSubnet1RouteTable1979EACB}'}
    Type: AWS::EC2::Route
  VpcprivateSubnet1RouteTable1979EACB:
    Properties:
      Tags:
      - {Key: kubernetes.io/role/internal-elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/privateSubnet1}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::RouteTable
  VpcprivateSubnet1RouteTableAssociationEEBD93CE:
    Properties: {RouteTableId: '${VpcprivateSubnet1RouteTable1979EACB}', SubnetId: '${VpcprivateSubnet1SubnetCEAD3716}'}
    Type: AWS::EC2::SubnetRouteTableAssociation
  VpcprivateSubnet1SubnetCEAD3716:
    Properties:
      AvailabilityZone:
        Fn::Select:
        - 0
        - {'Fn::GetAZs': ''}
      CidrBlock: 10.0.0.0/20
      MapPublicIpOnLaunch: false
      Tags:
      - {Key: 'aws-cdk:subnet-name', Value: private}
      - {Key: 'aws-cdk:subnet-type', Value: Private}
      - {Key: karpenter.sh/discovery, Value: platform}
      - {Key: kubernetes.io/role/internal-elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/privateSubnet1}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::Subnet
  VpcprivateSubnet2DefaultRouteBAC3C1C3:
    Properties: {DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: '${VpcpublicSubnet1NATGatewayA036E8A6}', RouteTableId: '${VpcprivateSubnet2RouteTable4D0FFC8C}'}
    Type: AWS::EC2::Route
  VpcprivateSubnet2RouteTable4D0FFC8C:
    Properties:
      Tags:
      - {Key: kubernetes.io/role/internal-elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/privateSubnet2}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::RouteTable
  VpcprivateSubnet2RouteTableAssociationB691E645:
    Properties: {RouteTableId: '${VpcprivateSubnet2RouteTable4D0FFC8C}', SubnetId: '${VpcprivateSubnet2Subnet2DE7549C}'}
    Type: AWS::EC2::SubnetRouteTableAssociation
  VpcprivateSubnet2Subnet2DE7549C:
    Properties:
      AvailabilityZone:
        Fn::Select:
        - 1
        - {'Fn::GetAZs': ''}
      CidrBlock: 10.0.16.0/20
      MapPublicIpOnLaunch: false
      Tags:
      - {Key: 'aws-cdk:subnet-name', Value: private}
      - {Key: 'aws-cdk:subnet-type', Value: Private}
      - {Key: karpenter.sh/discovery, Value: platform}
      - {Key: kubernetes.io/role/internal-elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/privateSubnet2}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::Subnet
  VpcprivateSubnet3DefaultRoute5028F7A1:
    Properties: {DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: '${VpcpublicSubnet1NATGatewayA036E8A6}', RouteTableId: '${VpcprivateSubnet3RouteTableAF0D9985}'}
    Type: AWS::EC2::Route
  VpcprivateSubnet3RouteTableAF0D9985:
    Properties:
      Tags:
      - {Key: kubernetes.io/role/internal-elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/privateSubnet3}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::RouteTable
  VpcprivateSubnet3RouteTableAssociation88A12983:
    Properties: {RouteTableId: '${VpcprivateSubnet3RouteTableAF0D9985}', SubnetId: '${VpcprivateSubnet3SubnetA5AC68D9}'}
    Type: AWS::EC2::SubnetRouteTableAssociation
  VpcprivateSubnet3SubnetA5AC68D9:
    Properties:
      AvailabilityZone:
        Fn::Select:
        - 2
        - {'Fn::GetAZs': ''}
      CidrBlock: 10.0.32.0/20
      MapPublicIpOnLaunch: false
      Tags:
      - {Key: 'aws-cdk:subnet-name', Value: private}
      - {Key: 'aws-cdk:subnet-type', Value: Private}
      - {Key: karpenter.sh/discovery, Value: platform}
      - {Key: kubernetes.io/role/internal-elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/privateSubnet3}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::Subnet
  VpcpublicSubnet1DefaultRouteB88F9E93:
    DependsOn: [VpcVPCGWBF912B6E]
    Properties: {DestinationCidrBlock: 0.0.0.0/0, GatewayId: '${VpcIGWD7BA715C}', RouteTableId: '${VpcpublicSubnet1RouteTable15C15F8E}'}
    Type: AWS::EC2::Route
  VpcpublicSubnet1EIP411541E6:
    Properties:
      Domain: vpc
      Tags:
      - {Key: kubernetes.io/role/elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/publicSubnet1}
    Type: AWS::EC2::EIP
  VpcpublicSubnet1NATGatewayA036E8A6:
    DependsOn: [VpcpublicSubnet1DefaultRouteB88F9E93, VpcpublicSubnet1RouteTableAssociation4E83B6E4]
    Properties:
      AllocationId: ${VpcpublicSubnet1EIP411541E6.AllocationId}
      SubnetId: ${VpcpublicSubnet1Subnet2BB74ED7}
      Tags:
      - {Key: kubernetes.io/role/elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/publicSubnet1}
    Type: AWS::EC2::NatGateway
  VpcpublicSubnet1RouteTable15C15F8E:
    Properties:
      Tags:
      - {Key: kubernetes.io/role/elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/publicSubnet1}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::RouteTable
  VpcpublicSubnet1RouteTableAssociation4E83B6E4:
    Properties: {RouteTableId: '${VpcpublicSubnet1RouteTable15C15F8E}', SubnetId: '${VpcpublicSubnet1Subnet2BB74ED7}'}
    Type: AWS::EC2::SubnetRouteTableAssociation
  VpcpublicSubnet1Subnet2BB74ED7:
    Properties:
      AvailabilityZone:
        Fn::Select:
        - 0
        - {'Fn::GetAZs': ''}
      CidrBlock: 10.0.48.0/24
      MapPublicIpOnLaunch: false
      Tags:
      - {Key: 'aws-cdk:subnet-name', Value: public}
      - {Key: 'aws-cdk:subnet-type', Value: Public}
      - {Key: kubernetes.io/role/elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/publicSubnet1}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::Subnet
  VpcpublicSubnet2DefaultRoute732F0BEB:
    DependsOn: [VpcVPCGWBF912B6E]
    Properties: {DestinationCidrBlock: 0.0.0.0/0, GatewayId: '${VpcIGWD7BA715C}', RouteTableId: '${VpcpublicSubnet2RouteTableC5A6DF77}'}
    Type: AWS::EC2::Route
  VpcpublicSubnet2RouteTableAssociationCCE257FF:
    Properties: {RouteTableId: '${VpcpublicSubnet2RouteTableC5A6DF77}', SubnetId: '${VpcpublicSubnet2SubnetE34B022A}'}
    Type: AWS::EC2::SubnetRouteTableAssociation
  VpcpublicSubnet2RouteTableC5A6DF77:
    Properties:
      Tags:
      - {Key: kubernetes.io/role/elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/publicSubnet2}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::RouteTable
  VpcpublicSubnet2SubnetE34B022A:
    Properties:
      AvailabilityZone:
        Fn::Select:
        - 1
        - {'Fn::GetAZs': ''}
      CidrBlock: 10.0.49.0/24
      MapPublicIpOnLaunch: false
      Tags:
      - {Key: 'aws-cdk:subnet-name', Value: public}
      - {Key: 'aws-cdk:subnet-type', Value: Public}
      - {Key: kubernetes.io/role/elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/publicSubnet2}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::Subnet
  VpcpublicSubnet3DefaultRouteA3904BF0:
    DependsOn: [VpcVPCGWBF912B6E]
    Properties: {DestinationCidrBlock: 0.0.0.0/0, GatewayId: '${VpcIGWD7BA715C}', RouteTableId: '${VpcpublicSubnet3RouteTable80517A9C}'}
    Type: AWS::EC2::Route
  VpcpublicSubnet3RouteTable80517A9C:
    Properties:
      Tags:
      - {Key: kubernetes.io/role/elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/publicSubnet3}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::RouteTable
  VpcpublicSubnet3RouteTableAssociation61C43F88:
    Properties: {RouteTableId: '${VpcpublicSubnet3RouteTable80517A9C}', SubnetId: '${VpcpublicSubnet3SubnetDFEF064A}'}
    Type: AWS::EC2::SubnetRouteTableAssociation
  VpcpublicSubnet3SubnetDFEF064A:
    Properties:
      AvailabilityZone:
        Fn::Select:
        - 2
        - {'Fn::GetAZs': ''}
      CidrBlock: 10.0.50.0/24
      MapPublicIpOnLaunch: false
      Tags:
      - {Key: 'aws-cdk:subnet-name', Value: public}
      - {Key: 'aws-cdk:subnet-type', Value: Public}
      - {Key: kubernetes.io/role/elb, Value: '1'}
      - {Key: Name, Value: platform-network/Vpc/publicSubnet3}
      VpcId: ${Vpc8378EB38}
    Type: AWS::EC2::Subnet
