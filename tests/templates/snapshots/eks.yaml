Conditions:
  EksControlPlaneClusterKubectlProviderHandlerHasEcrPublicA62C4022:
    Fn::Equals: ['${AWS::Partition}', aws]
Description: EKS with Karpenter
Outputs:
  ExportsOutputFnGetAttEksControlPlaneClusterKubectlProviderframeworkonEvent3F442341ArnC7AC727F:
    Export: {Name: 'platform-eks:ExportsOutputFnGetAttEksControlPlaneClusterKubectlProviderframeworkonEvent3F442341ArnC7AC727F'}
    Value: ${EksControlPlaneClusterKubectlProviderframeworkonEvent3F442341.Arn}
  ExportsOutputRefEksControlPlaneCluster2C88420868BFC647:
    Export: {Name: 'platform-eks:ExportsOutputRefEksControlPlaneCluster2C88420868BFC647'}
    Value: ${EksControlPlaneCluster2C884208}
  ExportsOutputRefEksControlPlaneClusterOidcProviderNative1916483AEAED63BD:
    Export: {Name: 'platform-eks:ExportsOutputRefEksControlPlaneClusterOidcProviderNative1916483AEAED63BD'}
    Value: ${EksControlPlaneClusterOidcProviderNative1916483A}
  GuardsDigest7FEEDAE7:
    Description: Changes when a guarded setting does
    Value:
      Fn::Select:
      - 0
      - [8dad2612, '${Settings}', '${NetworkVpcId}', '${NetworkCidr}', '${NetworkZones}', '${EtcdNamespace}', '${EtcdClients}', '${EtcdLockBackups}', '${EksServiceCidr}', '${ContivKubernetesName}', '${ContivUid}',
        '${ContivGid}', '${ContivClientPort}', '${ContivPeerPort}', '${ContivDataDir}', '${ContivConfDir}']
  Kubeconfig: {Value: 'aws eks update-kubeconfig --name platform --region ${AWS::Region}'}
Resources:
  EksControlPlaneCluster2C884208:
    DependsOn: [EksControlPlaneLogs9147CDD5]
    Properties:
      AccessConfig: {AuthenticationMode: API, BootstrapClusterCreatorAdminPermissions: false}
      BootstrapSelfManagedAddons: false
      ComputeConfig: {Enabled: false}
      DeletionProtection: false
      EncryptionConfig:
      - Provider: {KeyArn: '${EksControlPlaneKey929860E6.Arn}'}
        Resources: [secrets]
      KubernetesNetworkConfig:
        ElasticLoadBalancing: {Enabled: false}
        IpFamily: ipv4
        ServiceIpv4Cidr: 172.20.0.0/16
      Logging:
        ClusterLogging:
          EnabledTypes:
          - {Type: api}
          - {Type: audit}
          - {Type: authenticator}
          - {Type: controllerManager}
          - {Type: scheduler}
      Name: platform
      ResourcesVpcConfig:
        EndpointPrivateAccess: true
        EndpointPublicAccess: false
        SecurityGroupIds: ['${EksControlPlaneEndpoint4CA1A958.GroupId}']
        SubnetIds: ['${import platform-network:ExportsOutputRefVpcintraSubnet1SubnetACB5BE0B91C31E18}', '${import platform-network:ExportsOutputRefVpcintraSubnet2SubnetCC42BDDA54724817}', '${import platform-network:ExportsOutputRefVpcintraSubnet3Subnet503A6F77DFBD77A4}']
      RoleArn: ${EksControlPlaneClusterRoleD86FBD0D.Arn}
      StorageConfig:
        BlockStorage: {Enabled: false}
      Version: '1.36'
    Type: AWS::EKS::Cluster
  EksControlPlaneClusterClusterAdminRoleAccess58ADC257:
    Properties:
      AccessPolicies:
      - AccessScope: {Type: cluster}
        PolicyArn: arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy
      ClusterName: ${EksControlPlaneCluster2C884208}
      PrincipalArn: ${EksControlPlaneClusterKubectlProviderHandlerServiceRole22E9FE66.Arn}
    Type: AWS::EKS::AccessEntry
  EksControlPlaneClusterClusterSecurityGroupplatformetcdEtcdMembers949A27472379toCC01B837:
    Properties: {Description: etcd clients, FromPort: 2379, GroupId: '${import platform-etcd:ExportsOutputFnGetAttEtcdMembersEF1D8795GroupIdEDB3D821}', IpProtocol: tcp, SourceSecurityGroupId: '${EksControlPlaneCluster2C884208.ClusterSecurityGroupId}',
      ToPort: 2379}
    Type: AWS::EC2::SecurityGroupIngress
  EksControlPlaneClusterKubectlProviderAwsCliLayerCAAC9D7D:
    Properties:
      Content: {S3Bucket: 'cdk-hnb659fds-assets-${AWS::AccountId}-${AWS::Region}', S3Key: HASH.zip}
      Description: /opt/awscli/aws
    Type: AWS::Lambda::LayerVersion
  EksControlPlaneClusterKubectlProviderEntryPointE28A9E5A:
    Properties:
      Content: {S3Bucket: 'cdk-hnb659fds-assets-${AWS::AccountId}-${AWS::Region}', S3Key: HASH.zip}
      Description: Wraps CDK's kubectl handler
    Type: AWS::Lambda::LayerVersion
  EksControlPlaneClusterKubectlProviderHandler6C62F262:
    DependsOn: [EksControlPlaneClusterKubectlProviderHandlerServiceRoleDefaultPolicy4067EB71]
    Properties:
      Code: {S3Bucket: 'cdk-hnb659fds-assets-${AWS::AccountId}-${AWS::Region}', S3Key: HASH.zip}
      Description: onEvent handler for EKS kubectl resource provider
      Environment:
        Variables: {AWS_STS_REGIONAL_ENDPOINTS: regional}
      Handler: releases.handler
      Layers: ['${EksControlPlaneClusterKubectlProviderAwsCliLayerCAAC9D7D}', '${EksControlPlaneClusterKubectlProviderEntryPointE28A9E5A}', '${EksControlPlaneKubectlLayerCC2199B1}']
      LoggingConfig: {LogGroup: '${EksControlPlaneKubectlLogs9C4D50DC}'}
      MemorySize: 1024
      Role: ${EksControlPlaneClusterKubectlProviderHandlerServiceRole22E9FE66.Arn}
      Runtime: python3.13
      Timeout: 900
      VpcConfig:
        SecurityGroupIds: ['${EksControlPlaneCluster2C884208.ClusterSecurityGroupId}']
        SubnetIds: ['${import platform-network:ExportsOutputRefVpcprivateSubnet1SubnetCEAD37168693D373}', '${import platform-network:ExportsOutputRefVpcprivateSubnet2Subnet2DE7549CDF5ACE3D}', '${import
            platform-network:ExportsOutputRefVpcprivateSubnet3SubnetA5AC68D907737EDC}']
    Type: AWS::Lambda::Function
  EksControlPlaneClusterKubectlProviderHandlerServiceRole22E9FE66:
    Properties:
      AssumeRolePolicyDocument:
        Statement:
        - Action: sts:AssumeRole
          Effect: Allow
          Principal: {Service: lambda.amazonaws.com}
        Version: '2012-10-17'
      ManagedPolicyArns:
      - arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole
      - arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole
      - arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryReadOnly
      - Fn::If: [EksControlPlaneClusterKubectlProviderHandlerHasEcrPublicA62C4022, 'arn:${AWS::Partition}:iam::aws:policy/AmazonElasticContainerRegistryPublicReadOnly', '${AWS::NoValue}']
    Type: AWS::IAM::Role
  EksControlPlaneClusterKubectlProviderHandlerServiceRoleDefaultPolicy4067EB71:
    Properties:
      PolicyDocument:
        Statement:
        - {Action: 'eks:DescribeCluster', Effect: Allow, Resource: '${EksControlPlaneCluster2C884208.Arn}'}
        - {Action: 'cloudformation:DescribeStacks', Effect: Allow, Resource: '${AWS::StackId}'}
        Version: '2012-10-17'
      PolicyName: EksControlPlaneClusterKubectlProviderHandlerServiceRoleDefaultPolicy4067EB71
      Roles: ['${EksControlPlaneClusterKubectlProviderHandlerServiceRole22E9FE66}']
    Type: AWS::IAM::Policy
  EksControlPlaneClusterKubectlProviderframeworkonEvent3F442341:
    DependsOn: [EksControlPlaneClusterKubectlProviderframeworkonEventServiceRoleDefaultPolicy37B12AA0]
    Properties:
      Code: {S3Bucket: 'cdk-hnb659fds-assets-${AWS::AccountId}-${AWS::Region}', S3Key: HASH.zip}
      Description: AWS CDK resource provider framework - onEvent (platform-eks/Eks/ControlPlane/Cluster/KubectlProvider/Provider)
      Environment:
        Variables: {USER_ON_EVENT_FUNCTION_ARN: '${EksControlPlaneClusterKubectlProviderHandler6C62F262.Arn}'}
      Handler: framework.onEvent
      LoggingConfig: {ApplicationLogLevel: FATAL, LogFormat: JSON, LogGroup: '${EksControlPlaneKubectlLogs9C4D50DC}'}
      Role: ${EksControlPlaneClusterKubectlProviderframeworkonEventServiceRole90910372.Arn}
      Runtime: nodejs24.x
      Timeout: 900
      VpcConfig:
        SecurityGroupIds: ['${EksControlPlaneCluster2C884208.ClusterSecurityGroupId}']
        SubnetIds: ['${import platform-network:ExportsOutputRefVpcprivateSubnet1SubnetCEAD37168693D373}', '${import platform-network:ExportsOutputRefVpcprivateSubnet2Subnet2DE7549CDF5ACE3D}', '${import
            platform-network:ExportsOutputRefVpcprivateSubnet3SubnetA5AC68D907737EDC}']
    Type: AWS::Lambda::Function
  EksControlPlaneClusterKubectlProviderframeworkonEventServiceRole90910372:
    Properties:
      AssumeRolePolicyDocument:
        Statement:
        - Action: sts:AssumeRole
          Effect: Allow
          Principal: {Service: lambda.amazonaws.com}
        Version: '2012-10-17'
      ManagedPolicyArns: ['arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole', 'arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole']
    Type: AWS::IAM::Role
  EksControlPlaneClusterKubectlProviderframeworkonEventServiceRoleDefaultPolicy37B12AA0:
    Properties:
      PolicyDocument:
        Statement:
        - Action: lambda:InvokeFunction
          Effect: Allow
          Resource: ['${EksControlPlaneClusterKubectlProviderHandler6C62F262.Arn}', '${EksControlPlaneClusterKubectlProviderHandler6C62F262.Arn}:*']
        - {Action: 'lambda:GetFunction', Effect: Allow, Resource: '${EksControlPlaneClusterKubectlProviderHandler6C62F262.Arn}'}
        Version: '2012-10-17'
      PolicyName: EksControlPlaneClusterKubectlProviderframeworkonEventServiceRoleDefaultPolicy37B12AA0
      Roles: ['${EksControlPlaneClusterKubectlProviderframeworkonEventServiceRole90910372}']
    Type: AWS::IAM::Policy
  EksControlPlaneClusterKubectlReadyBarrier33AFC07A:
    DependsOn: [EksControlPlaneClusterClusterAdminRoleAccess58ADC257, EksControlPlaneCluster2C884208, EksFargateProfilekarpenter4A55C76A, EksFargateProfilekubesystem06AEE084]
    Properties: {Type: String, Value: 'aws:cdk:eks:kubectl-ready'}
    Type: AWS::SSM::Parameter
  EksControlPlaneClusterOidcProviderNative1916483A:
    Properties:
      ClientIdList: [sts.amazonaws.com]
      Url: ${EksControlPlaneCluster2C884208.OpenIdConnectIssuerUrl}
    Type: AWS::IAM::OIDCProvider
  EksControlPlaneClusterRoleD86FBD0D:
    Properties:
      AssumeRolePolicyDocument:
        Statement:
        - Action: sts:AssumeRole
          Effect: Allow
          Principal: {Service: eks.amazonaws.com}
        Version: '2012-10-17'
      ManagedPolicyArns: ['arn:${AWS::Partition}:iam::aws:policy/AmazonEKSClusterPolicy']
    Type: AWS::IAM::Role
  EksControlPlaneEndpoint4CA1A958:
    Properties:
      GroupDescription: Private Kubernetes API endpoint
      SecurityGroupEgress:
      - {CidrIp: 255.255.255.255/32, Description: Disallow all traffic, FromPort: 252, IpProtocol: icmp, ToPort: 86}
      VpcId: ${import platform-network:ExportsOutputRefVpc8378EB38272D6E3A}
    Type: AWS::EC2::SecurityGroup
  EksControlPlaneFargateLogsC3B53777:
    Properties: {KmsKeyId: '${EksControlPlaneKey929860E6.Arn}', LogGroupName: /aws/eks/platform/fargate, RetentionInDays: 90}
    Type: AWS::Logs::LogGroup
  EksControlPlaneKey929860E6:
    DeletionPolicy: Delete
    Properties:
      Description: Secrets and logs of the EKS cluster platform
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
  EksControlPlaneKubectlLayerCC2199B1:
    Properties:
      Content: {S3Bucket: 'cdk-hnb659fds-assets-${AWS::AccountId}-${AWS::Region}', S3Key: HASH.zip}
      Description: /opt/kubectl/kubectl 1.36.3; /opt/helm/helm 4.2.3
      LicenseInfo: Apache-2.0
    Type: AWS::Lambda::LayerVersion
  EksControlPlaneKubectlLogs9C4D50DC:
    Properties: {KmsKeyId: '${EksControlPlaneKey929860E6.Arn}', RetentionInDays: 90}
    Type: AWS::Logs::LogGroup
  EksControlPlaneLogs9147CDD5:
    Properties: {KmsKeyId: '${EksControlPlaneKey929860E6.Arn}', LogGroupName: /aws/eks/platform/cluster, RetentionInDays: 90}
    Type: AWS::Logs::LogGroup
  EksControlPlanekubeproxy999E7250:
    Properties: {AddonName: kube-proxy, ClusterName: '${EksControlPlaneCluster2C884208}'}
    Type: AWS::EKS::Addon
  EksControlPlanevpccniED550412:
    Properties: {AddonName: vpc-cni, ClusterName: '${EksControlPlaneCluster2C884208}'}
    Type: AWS::EKS::Addon
  EksFargateLogging450D512E:
    DeletionPolicy: Delete
    DependsOn: [EksControlPlaneClusterKubectlReadyBarrier33AFC07A]
    Properties:
      ClusterName: ${EksControlPlaneCluster2C884208}
      Manifest:
        JSON:
        - apiVersion: v1
          kind: Namespace
          metadata:
            labels: {aws-observability: enabled, aws.cdk.eks/prune-c8df8000382fc4a22168eecb353de65ba7d7aaa8d4: ''}
            name: aws-observability
        - apiVersion: v1
          data: {output.conf: "[OUTPUT]\n    Name cloudwatch_logs\n    Match *\n    region ${AWS::Region}\n    log_group_name ${EksControlPlaneFargateLogsC3B53777}\n    log_stream_prefix pod-\n    auto_create_group\
              \ false\n"}
          kind: ConfigMap
          metadata:
            labels: {aws.cdk.eks/prune-c8df8000382fc4a22168eecb353de65ba7d7aaa8d4: ''}
            name: aws-logging
            namespace: aws-observability
      Overwrite: true
      PruneLabel: aws.cdk.eks/prune-c8df8000382fc4a22168eecb353de65ba7d7aaa8d4
      ServiceToken: ${EksControlPlaneClusterKubectlProviderframeworkonEvent3F442341.Arn}
    Type: Custom::AWSCDK-EKS-KubernetesResource
    UpdateReplacePolicy: Delete
  EksFargatePodExecutionRole0BF06691:
    Properties:
      AssumeRolePolicyDocument:
        Statement:
        - Action: sts:AssumeRole
          Condition:
            ArnLike: {'aws:SourceArn': 'arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:fargateprofile/platform/*'}
          Effect: Allow
          Principal: {Service: eks-fargate-pods.amazonaws.com}
        Version: '2012-10-17'
      ManagedPolicyArns: ['arn:${AWS::Partition}:iam::aws:policy/AmazonEKSFargatePodExecutionRolePolicy', '${EksFargateWriteLogs34C394C8}']
    Type: AWS::IAM::Role
  EksFargateProfilekarpenter4A55C76A:
    DependsOn: [EksFargateProfilekubesystem06AEE084]
    Properties:
      ClusterName: ${EksControlPlaneCluster2C884208}
      FargateProfileName: karpenter
      PodExecutionRoleArn: ${EksFargatePodExecutionRole0BF06691.Arn}
      Selectors:
      - Labels: []
        Namespace: karpenter
      Subnets: ['${import platform-network:ExportsOutputRefVpcprivateSubnet1SubnetCEAD37168693D373}', '${import platform-network:ExportsOutputRefVpcprivateSubnet2Subnet2DE7549CDF5ACE3D}', '${import platform-network:ExportsOutputRefVpcprivateSubnet3SubnetA5AC68D907737EDC}']
    Type: AWS::EKS::FargateProfile
  EksFargateProfilekubesystem06AEE084:
    Properties:
      ClusterName: ${EksControlPlaneCluster2C884208}
      FargateProfileName: kube-system
      PodExecutionRoleArn: ${EksFargatePodExecutionRole0BF06691.Arn}
      Selectors:
      - Labels:
        - {Key: k8s-app, Value: kube-dns}
        Namespace: kube-system
      Subnets: ['${import platform-network:ExportsOutputRefVpcprivateSubnet1SubnetCEAD37168693D373}', '${import platform-network:ExportsOutputRefVpcprivateSubnet2Subnet2DE7549CDF5ACE3D}', '${import platform-network:ExportsOutputRefVpcprivateSubnet3SubnetA5AC68D907737EDC}']
    Type: AWS::EKS::FargateProfile
  EksFargateWriteLogs34C394C8:
    Properties:
      Description: ''
      Path: /
      PolicyDocument:
        Statement:
        - Action: ['logs:CreateLogStream', 'logs:DescribeLogStreams', 'logs:PutLogEvents']
          Effect: Allow
          Resource: ${EksControlPlaneFargateLogsC3B53777.Arn}
        Version: '2012-10-17'
    Type: AWS::IAM::ManagedPolicy
  EksInflate9196F0A8:
    DeletionPolicy: Delete
    DependsOn: [EksControlPlaneClusterKubectlReadyBarrier33AFC07A, EksNodePoolsClassdefault81A52248, EksNodePoolsPooldefault12CD9D6E]
    Properties:
      ClusterName: ${EksControlPlaneCluster2C884208}
      Manifest:
        JSON:
        - apiVersion: apps/v1
          kind: Deployment
          metadata:
            labels: {aws.cdk.eks/prune-c8fc5d09733b3fe7308338dc01b76afeed3c42f1ba: ''}
            name: inflate
            namespace: default
          spec:
            replicas: 0
            selector:
              matchLabels: {app: inflate}
            template:
              metadata:
                labels: {app: inflate}
              spec:
                containers:
                - image: public.ecr.aws/eks-distro/kubernetes/pause:3.7
                  name: inflate
                  resources:
                    requests: {cpu: '1'}
                  securityContext:
                    allowPrivilegeEscalation: false
                    capabilities:
                      drop: [ALL]
                terminationGracePeriodSeconds: 0
      Overwrite: true
      PruneLabel: aws.cdk.eks/prune-c8fc5d09733b3fe7308338dc01b76afeed3c42f1ba
      ServiceToken: ${EksControlPlaneClusterKubectlProviderframeworkonEvent3F442341.Arn}
    Type: Custom::AWSCDK-EKS-KubernetesResource
    UpdateReplacePolicy: Delete
  EksKarpenterControllerRole7C252483:
    Properties:
      AssumeRolePolicyDocument:
        JSON:
          Statement:
          - Action: sts:AssumeRoleWithWebIdentity
            Condition:
              StringEquals: {'{''Fn::Select'': [1, {''Fn::Split'': ['':oidc-provider/'', ''${EksControlPlaneClusterOidcProviderNative1916483A}'']}]}:aud': sts.amazonaws.com, '{''Fn::Select'': [1, {''Fn::Split'': ['':oidc-provider/'', ''${EksControlPlaneClusterOidcProviderNative1916483A}'']}]}:sub': 'system:serviceaccount:karpenter:karpenter'}
            Effect: Allow
            Principal: {Federated: '${EksControlPlaneClusterOidcProviderNative1916483A}'}
          Version: '2012-10-17'
      ManagedPolicyArns: ['${EksKarpenterNodeLifecycleA8D7A085}', '${EksKarpenterIntegrationsCF6E3DBF}']
    Type: AWS::IAM::Role
  EksKarpenterFlowSchemasB997440D:
    DeletionPolicy: Delete
    DependsOn: [EksControlPlaneClusterKubectlReadyBarrier33AFC07A]
    Properties:
      ClusterName: ${EksControlPlaneCluster2C884208}
      Manifest:
        JSON:
        - apiVersion: flowcontrol.apiserver.k8s.io/v1
          kind: FlowSchema
          metadata:
            labels: {aws.cdk.eks/prune-c8b3b3d9f9dea70622c909049635d0634d05dfa293: ''}
            name: karpenter-leader-election
          spec:
            distinguisherMethod: {type: ByUser}
            matchingPrecedence: 200
            priorityLevelConfiguration: {name: leader-election}
            rules:
            - resourceRules:
              - apiGroups: [coordination.k8s.io]
                namespaces: ['*']
                resources: [leases]
                verbs: [get, create, update]
              subjects:
              - kind: ServiceAccount
                serviceAccount: {name: karpenter, namespace: karpenter}
        - apiVersion: flowcontrol.apiserver.k8s.io/v1
          kind: FlowSchema
          metadata:
            labels: {aws.cdk.eks/prune-c8b3b3d9f9dea70622c909049635d0634d05dfa293: ''}
            name: karpenter-workload-high
          spec:
            distinguisherMethod: {type: ByUser}
            matchingPrecedence: 1000
            priorityLevelConfiguration: {name: workload-high}
            rules:
            - nonResourceRules:
              - nonResourceURLs: ['*']
                verbs: ['*']
              resourceRules:
              - apiGroups: ['*']
                clusterScope: true
                namespaces: ['*']
                resources: ['*']
                verbs: ['*']
              subjects:
              - kind: ServiceAccount
                serviceAccount: {name: karpenter, namespace: karpenter}
      Overwrite: true
      PruneLabel: aws.cdk.eks/prune-c8b3b3d9f9dea70622c909049635d0634d05dfa293
      ServiceToken: ${EksControlPlaneClusterKubectlProviderframeworkonEvent3F442341.Arn}
    Type: Custom::AWSCDK-EKS-KubernetesResource
    UpdateReplacePolicy: Delete
  EksKarpenterInstanceProfile35878C74:
    Properties:
      Roles: ['${EksKarpenterNodeRole68B42441}']
    Type: AWS::IAM::InstanceProfile
  EksKarpenterIntegrationsCF6E3DBF:
    Properties:
      PolicyDocument:
        Statement:
        - Action: ['iam:PassRole']
          Condition:
            StringEquals:
              iam:PassedToService: [ec2.amazonaws.com, ec2.amazonaws.com.cn]
          Effect: Allow
          Resource: ['${EksKarpenterNodeRole68B42441.Arn}']
        - Action: ['eks:DescribeCluster']
          Effect: Allow
          Resource: ['${EksControlPlaneCluster2C884208.Arn}']
        - Action: ['sqs:DeleteMessage', 'sqs:GetQueueUrl', 'sqs:ReceiveMessage']
          Effect: Allow
          Resource: ['${EksKarpenterInterruptionsQueue9FD888FA.Arn}']
        - Action: ['arc-zonal-shift:GetManagedResource']
          Condition:
            StringEquals: {'arc-zonal-shift:ResourceIdentifier': '${EksControlPlaneCluster2C884208.Arn}'}
          Effect: Allow
          Resource: ['*']
        - Action: ['ec2:DescribeCapacityReservations', 'ec2:DescribeImages', 'ec2:DescribeInstances', 'ec2:DescribeInstanceStatus', 'ec2:DescribeInstanceTypeOfferings', 'ec2:DescribeInstanceTypes', 'ec2:DescribeLaunchTemplates',
            'ec2:DescribePlacementGroups', 'ec2:DescribeSecurityGroups', 'ec2:DescribeSpotPriceHistory', 'ec2:DescribeSubnets']
          Condition:
            StringEquals: {'aws:RequestedRegion': '${AWS::Region}'}
          Effect: Allow
          Resource: ['*']
        - Action: ['ssm:GetParameter']
          Effect: Allow
          Resource: ['arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*']
        - Action: ['pricing:GetProducts']
          Effect: Allow
          Resource: ['*']
        - Action: ['iam:ListInstanceProfiles']
          Effect: Allow
          Resource: ['*']
        - Action: ['iam:GetInstanceProfile']
          Effect: Allow
          Resource: ['arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*']
        Version: '2012-10-17'
    Type: AWS::IAM::ManagedPolicy
  EksKarpenterInterruptionsQueue9FD888FA:
    DeletionPolicy: Delete
    Properties: {MessageRetentionPeriod: 300, SqsManagedSseEnabled: true}
    Type: AWS::SQS::Queue
    UpdateReplacePolicy: Delete
  EksKarpenterInterruptionsQueuePolicy61C05E75:
    Properties:
      PolicyDocument:
        Statement:
        - Action: sqs:*
          Condition:
            Bool: {'aws:SecureTransport': 'false'}
          Effect: Deny
          Principal: {AWS: '*'}
          Resource: ${EksKarpenterInterruptionsQueue9FD888FA.Arn}
        - Action: sqs:SendMessage
          Condition:
            ArnEquals:
              aws:SourceArn: ['${EksKarpenterInterruptionsawshealthB7FC4009.Arn}', '${EksKarpenterInterruptionsawsec2EC236FB0.Arn}']
          Effect: Allow
          Principal: {Service: events.amazonaws.com}
          Resource: ${EksKarpenterInterruptionsQueue9FD888FA.Arn}
        Version: '2012-10-17'
      Queues: ['${EksKarpenterInterruptionsQueue9FD888FA}']
    Type: AWS::SQS::QueuePolicy
  EksKarpenterInterruptionsawsec2EC236FB0:
    Properties:
      EventPattern:
        detail-type: [EC2 Spot Instance Interruption Warning, EC2 Instance Rebalance Recommendation, EC2 Instance State-change Notification, EC2 Capacity Reservation Instance Interruption Warning]
        source: [aws.ec2]
      Targets:
      - {Arn: '${EksKarpenterInterruptionsQueue9FD888FA.Arn}', Id: Queue}
    Type: AWS::Events::Rule
  EksKarpenterInterruptionsawshealthB7FC4009:
    Properties:
      EventPattern:
        detail-type: [AWS Health Event]
        source: [aws.health]
      Targets:
      - {Arn: '${EksKarpenterInterruptionsQueue9FD888FA.Arn}', Id: Queue}
    Type: AWS::Events::Rule
  EksKarpenterNodeAccessCA4D97CE:
    Properties: {ClusterName: '${EksControlPlaneCluster2C884208}', PrincipalArn: '${EksKarpenterNodeRole68B42441.Arn}', Type: EC2_LINUX}
    Type: AWS::EKS::AccessEntry
  EksKarpenterNodeLifecycleA8D7A085:
    Properties:
      PolicyDocument:
        Statement:
        - Action: ['ec2:RunInstances', 'ec2:CreateFleet']
          Effect: Allow
          Resource: ['arn:${AWS::Partition}:ec2:${AWS::Region}::image/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*',
            'arn:${AWS::Partition}:ec2:${AWS::Region}:*:capacity-reservation/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:placement-group/*']
        - Action: ['ec2:RunInstances', 'ec2:CreateFleet']
          Condition:
            StringEquals: {'aws:ResourceTag/kubernetes.io/cluster/platform': owned}
            StringLike: {'aws:ResourceTag/karpenter.sh/nodepool': '*'}
          Effect: Allow
          Resource: ['arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*']
        - Action: ['ec2:RunInstances', 'ec2:CreateFleet', 'ec2:CreateLaunchTemplate']
          Condition:
            StringEquals: {'aws:RequestTag/eks:eks-cluster-name': platform, 'aws:RequestTag/kubernetes.io/cluster/platform': owned}
            StringLike: {'aws:RequestTag/karpenter.sh/nodepool': '*'}
          Effect: Allow
          Resource: ['arn:${AWS::Partition}:ec2:${AWS::Region}:*:fleet/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*',
            'arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*']
        - Action: ['ec2:CreateTags']
          Condition:
            StringEquals:
              aws:RequestTag/eks:eks-cluster-name: platform
              aws:RequestTag/kubernetes.io/cluster/platform: owned
              ec2:CreateAction: [RunInstances, CreateFleet, CreateLaunchTemplate]
            StringLike: {'aws:RequestTag/karpenter.sh/nodepool': '*'}
          Effect: Allow
          Resource: ['arn:${AWS::Partition}:ec2:${AWS::Region}:*:fleet/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*',
            'arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*']
        - Action: ['ec2:CreateTags']
          Condition:
            ForAllValues:StringEquals:
              aws:TagKeys: ['eks:eks-cluster-name', karpenter.sh/nodeclaim, Name]
            StringEquals: {'aws:ResourceTag/kubernetes.io/cluster/platform': owned}
            StringEqualsIfExists: {'aws:RequestTag/eks:eks-cluster-name': platform}
            StringLike: {'aws:ResourceTag/karpenter.sh/nodepool': '*'}
          Effect: Allow
          Resource: ['arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*']
        - Action: ['ec2:TerminateInstances', 'ec2:DeleteLaunchTemplate']
          Condition:
            StringEquals: {'aws:ResourceTag/kubernetes.io/cluster/platform': owned}
            StringLike: {'aws:ResourceTag/karpenter.sh/nodepool': '*'}
          Effect: Allow
          Resource: ['arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*', 'arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*']
        Version: '2012-10-17'
    Type: AWS::IAM::ManagedPolicy
  EksKarpenterNodeRole68B42441:
    Properties:
      AssumeRolePolicyDocument:
        Statement:
        - Action: sts:AssumeRole
          Effect: Allow
          Principal: {Service: ec2.amazonaws.com}
        Version: '2012-10-17'
      ManagedPolicyArns: ['arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy', 'arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy', 'arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly']
    Type: AWS::IAM::Role
  EksKarpenterkarpenterD9793307:
    DeletionPolicy: Delete
    DependsOn: [EksControlPlaneClusterKubectlReadyBarrier33AFC07A, Ekscoredns642D78DB, EksKarpenterFlowSchemasB997440D, EksKarpenterInstanceProfile35878C74, EksKarpenterInterruptionsawsec2EC236FB0, EksKarpenterInterruptionsawshealthB7FC4009,
      EksKarpenterInterruptionsQueuePolicy61C05E75, EksKarpenterkarpentercrd4750869F, EksKarpenterNodeAccessCA4D97CE]
    Properties:
      Chart: karpenter
      ClusterName: ${EksControlPlaneCluster2C884208}
      CreateNamespace: true
      Namespace: karpenter
      Owned: true
      Release: karpenter
      Repository: oci://public.ecr.aws/karpenter/karpenter
      ServiceToken: ${EksControlPlaneClusterKubectlProviderframeworkonEvent3F442341.Arn}
      Timeout: 780s
      Values:
        JSON:
          controller:
            env:
            - {name: AWS_REGION, value: '${AWS::Region}'}
            resources:
              limits: {cpu: '1', memory: 1536Mi}
              requests: {cpu: '1', memory: 1536Mi}
          dnsPolicy: Default
          serviceAccount:
            annotations: {eks.amazonaws.com/role-arn: '${EksKarpenterControllerRole7C252483.Arn}'}
            name: karpenter
          settings: {clusterEndpoint: '${EksControlPlaneCluster2C884208.Endpoint}', clusterName: platform, interruptionQueue: '${EksKarpenterInterruptionsQueue9FD888FA.QueueName}'}
      Version: 1.14.1
      Wait: true
    Type: Custom::AWSCDK-EKS-HelmChart
    UpdateReplacePolicy: Delete
  EksKarpenterkarpentercrd4750869F:
    DeletionPolicy: Delete
    DependsOn: [EksControlPlaneClusterKubectlReadyBarrier33AFC07A]
    Properties: {Chart: karpenter-crd, ClusterName: '${EksControlPlaneCluster2C884208}', CreateNamespace: true, Namespace: karpenter, Owned: true, Release: karpenter-crd, Repository: 'oci://public.ecr.aws/karpenter/karpenter-crd',
      ServiceToken: '${EksControlPlaneClusterKubectlProviderframeworkonEvent3F442341.Arn}', Timeout: 780s, Values: '{}', Version: 1.14.1, Wait: true}
    Type: Custom::AWSCDK-EKS-HelmChart
    UpdateReplacePolicy: Delete
  EksNodePoolsClassdefault81A52248:
    DeletionPolicy: Delete
    DependsOn: [EksControlPlaneClusterKubectlReadyBarrier33AFC07A, EksKarpenterkarpenterD9793307]
    Properties:
      ClusterName: ${EksControlPlaneCluster2C884208}
      Manifest:
        JSON:
        - apiVersion: karpenter.k8s.aws/v1
          kind: EC2NodeClass
          metadata: {name: default}
          spec:
            amiSelectorTerms:
            - {alias: al2023@v20260903}
            blockDeviceMappings:
            - deviceName: /dev/xvda
              ebs: {encrypted: true, volumeSize: 20Gi, volumeType: gp3}
            instanceProfile: ${EksKarpenterInstanceProfile35878C74}
            metadataOptions: {httpEndpoint: enabled, httpPutResponseHopLimit: 1, httpTokens: required}
            securityGroupSelectorTerms:
            - {id: '${EksControlPlaneCluster2C884208.ClusterSecurityGroupId}'}
            subnetSelectorTerms:
            - {id: '${import platform-network:ExportsOutputRefVpcprivateSubnet1SubnetCEAD37168693D373}'}
            - {id: '${import platform-network:ExportsOutputRefVpcprivateSubnet2Subnet2DE7549CDF5ACE3D}'}
            - {id: '${import platform-network:ExportsOutputRefVpcprivateSubnet3SubnetA5AC68D907737EDC}'}
            tags: {karpenter.sh/discovery: platform}
      Overwrite: true
      ServiceToken: ${EksControlPlaneClusterKubectlProviderframeworkonEvent3F442341.Arn}
    Type: Custom::AWSCDK-EKS-KubernetesResource
    UpdateReplacePolicy: Delete
  EksNodePoolsPooldefault12CD9D6E:
    DeletionPolicy: Delete
    DependsOn: [EksControlPlaneClusterKubectlReadyBarrier33AFC07A, EksKarpenterkarpenterD9793307, EksNodePoolsClassdefault81A52248]
    Properties:
      ClusterName: ${EksControlPlaneCluster2C884208}
      Manifest:
        JSON:
        - apiVersion: karpenter.sh/v1
          kind: NodePool
          metadata: {name: default}
          spec:
            disruption:
              budgets:
              - {nodes: 10%}
              consolidateAfter: 30s
              consolidationPolicy: WhenEmpty
            limits: {cpu: '1000'}
            template:
              metadata:
                labels: {}
              spec:
                expireAfter: Never
                nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
                requirements:
                - key: kubernetes.io/os
                  operator: In
                  values: [linux]
                - key: kubernetes.io/arch
                  operator: In
                  values: [amd64]
                - key: karpenter.sh/capacity-type
                  operator: In
                  values: [spot]
                - key: karpenter.k8s.aws/instance-category
                  operator: In
                  values: [c, m, r]
                - key: karpenter.k8s.aws/instance-generation
                  operator: Gt
                  values: ['2']
                taints: []
      Overwrite: true
      ServiceToken: ${EksControlPlaneClusterKubectlProviderframeworkonEvent3F442341.Arn}
    Type: Custom::AWSCDK-EKS-KubernetesResource
    UpdateReplacePolicy: Delete
  Ekscoredns642D78DB:
    DeletionPolicy: Delete
    DependsOn: [EksControlPlaneClusterKubectlReadyBarrier33AFC07A, EksControlPlanekubeproxy999E7250, EksControlPlanevpccniED550412, EksFargateLogging450D512E]
    Properties:
      Chart: coredns
      ClusterName: ${EksControlPlaneCluster2C884208}
      CreateNamespace: true
      Namespace: kube-system
      Owned: true
      Release: coredns
      Repository: https://coredns.github.io/helm
      ServiceToken: ${EksControlPlaneClusterKubectlProviderframeworkonEvent3F442341.Arn}
      Timeout: 780s
      Values:
        JSON:
          image: {repository: registry.k8s.io/coredns/coredns, tag: v1.13.1}
          k8sAppLabelOverride: kube-dns
          podAnnotations: {eks.amazonaws.com/compute-type: fargate}
          podDisruptionBudget: {maxUnavailable: 1}
          priorityClassName: system-cluster-critical
          replicaCount: 2
          resources:
            limits: {cpu: 250m, memory: 256Mi}
            requests: {cpu: 250m, memory: 256Mi}
          service: {clusterIP: 172.20.0.10, name: kube-dns}
          serviceAccount: {create: true}
      Version: 1.46.2
      Wait: true
    Type: Custom::AWSCDK-EKS-HelmChart
    UpdateReplacePolicy: Delete
